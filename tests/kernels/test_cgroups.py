import psutil
import pytest

from glie.utils import memory
from glie.utils.cgroups import read_cgroup_memory_limit

V1, V2 = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw"
V1_FILE, V1_UNLIMITED = "memory.limit_in_bytes", 9223372036854771712


@pytest.mark.parametrize(
    ("membership", "mount_root", "mount_type", "files", "expected"),
    [
        ("0::/", "/", V2, {"memory.max": 500}, 500),
        ("0::/", "/", V2, {"memory.max": "max"}, None),
        ("0::/a/b", "/", V2, {"a/memory.max": 300, "a/b/memory.max": "max"}, 300),
        ("0::/a/b", "/", V2, {"a/memory.max": 300, "a/b/memory.max": 200, "c/memory.max": 1}, 200),
        ("4:memory:/a/b", "/", V1, {f"a/{V1_FILE}": 300, f"a/b/{V1_FILE}": V1_UNLIMITED}, 300),
        ("4:memory:/docker/x\n0::/", "/docker/x", V1, {V1_FILE: 700}, 700),
        ("4:memory:/x", "/x", V1, {V1_FILE: 7, "memory.stat": "hierarchical_memory_limit 6"}, 6),
        ("3:cpu:/", "/", "cgroup cgroup rw,cpu", {V1_FILE: 1}, None),
    ],
)
def test_limit_is_the_smallest_of_the_ancestors(
    membership, mount_root, mount_type, files, expected, tmp_path
):
    mount_point = tmp_path / "control groups"
    for name, content in files.items():
        (mount_point / name).parent.mkdir(parents=True, exist_ok=True)
        (mount_point / name).write_text(f"{content}\n")
    escaped = mount_point.as_posix().replace(" ", r"\040")
    (tmp_path / "cgroup").write_text(f"{membership}\n")
    (tmp_path / "mountinfo").write_text(f"40 36 0:36 {mount_root} {escaped} rw - {mount_type}\n")
    assert read_cgroup_memory_limit(tmp_path) == expected


def test_system_without_cgroups_has_no_limit(tmp_path):
    assert read_cgroup_memory_limit(tmp_path) is None


def test_memory_limit_is_half_of_the_smaller_total(monkeypatch):
    monkeypatch.delenv(memory.MEMORY_LIMIT_ENV_VAR, raising=False)
    monkeypatch.setattr(memory, "read_cgroup_memory_limit", lambda: 10**8)
    assert memory.get_memory_limit() == 5 * 10**7
    monkeypatch.setattr(memory, "read_cgroup_memory_limit", lambda: V1_UNLIMITED)
    assert memory.get_memory_limit() == psutil.virtual_memory().total // 2
