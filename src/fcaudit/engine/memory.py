"""The memory that this process may use."""

import os
import sys
from contextlib import suppress
from pathlib import Path
lazy import resource

# A container's limit, in the two versions of Linux control groups.
CGROUP_LIMIT_PATHS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
UNLIMITED_BYTES = 2**62


def get_memory_limit_bytes() -> int:
    """Return the minimum of physical memory, the container's limit and the process's limits."""
    if sys.platform == "win32":
        return UNLIMITED_BYTES
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in CGROUP_LIMIT_PATHS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)
