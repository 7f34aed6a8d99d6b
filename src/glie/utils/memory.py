"""The memory limit, which is checked before a large allocation."""

import os

import psutil

from glie.utils.cgroups import read_cgroup_memory_limit
from glie.utils.errors import GlieError
from glie.utils.validation import check_float

MEMORY_LIMIT_ENV_VAR = "GLIE_MEMORY_GB"


def get_memory_limit() -> int:
    """Return the limit in bytes: `GLIE_MEMORY_GB`, or half of the machine's or cgroup's memory."""
    setting = os.environ.get(MEMORY_LIMIT_ENV_VAR)
    if not setting:
        total = int(psutil.virtual_memory().total)
        return min(total, read_cgroup_memory_limit() or total) // 2
    try:
        gigabytes: float | str = float(setting)
    except ValueError:
        gigabytes = setting  # check_float reports it
    return int(check_float(MEMORY_LIMIT_ENV_VAR, gigabytes, 0, exclusive_low=True) * 1e9)


def check_memory(n_bytes: float, description: str, advice: str = "Reduce its size") -> None:
    """Raise a `GlieError` with `description` and `advice` if `n_bytes` exceeds the limit."""
    if n_bytes > 1e6 and n_bytes > (limit := get_memory_limit()):
        raise GlieError(
            f"{description} would need {_format_gigabytes(n_bytes)}, and the limit is "
            f"{_format_gigabytes(limit)}. {advice}, or raise the limit with the environment "
            f"variable {MEMORY_LIMIT_ENV_VAR}."
        )


def _format_gigabytes(n_bytes: float) -> str:
    gigabytes = n_bytes / 1e9
    return f"{gigabytes:,.0f} GB" if 100 <= gigabytes < 1e12 else f"{gigabytes:.3g} GB"
