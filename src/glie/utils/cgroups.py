"""The memory limit that Linux control groups, and so containers, set for this process."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


@functools.cache
def read_cgroup_memory_limit(proc_directory: Path = Path("/proc/self")) -> int | None:
    """Return the smallest limit in bytes of the process's v1 or v2 cgroup and its ancestors."""
    limits = []
    for directory in _find_cgroup_directories(proc_directory):
        for name in ("memory.max", "memory.limit_in_bytes"):
            limits += re.findall(r"^\d+$", _read_file(directory / name), re.MULTILINE)
        # v1 also reports the limits of ancestors that a container's mount hides.
        statistics = _read_file(directory / "memory.stat")
        limits += re.findall(r"^hierarchical_memory_limit (\d+)$", statistics, re.MULTILINE)
    return min(map(int, limits), default=None)


def _find_cgroup_directories(proc_directory: Path) -> Iterator[Path]:
    """Yield the directories of the process's memory cgroups and of their visible ancestors."""
    cgroup_paths = {}
    for line in _read_file(proc_directory / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            cgroup_paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _read_file(proc_directory / "mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        file_system, options = source.partition(" ")[0], source.rpartition(" ")[2].split(",")
        if file_system not in cgroup_paths or (file_system == "cgroup" and "memory" not in options):
            continue
        root, mount_point = map(_decode_mount_field, mount.split(" ")[3:5])
        if cgroup_paths[file_system].is_relative_to(root):
            relative_path = cgroup_paths[file_system].relative_to(root)
            for ancestor in (relative_path, *relative_path.parents):
                yield Path(mount_point, ancestor)


def _decode_mount_field(field: str) -> str:
    """Decode the octal escapes that mountinfo uses for spaces and backslashes."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _read_file(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="surrogateescape")
    except OSError:
        return ""
