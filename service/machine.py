"""How much memory the service may count on."""

import contextlib
import os
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")
_LIMIT_FILES = ("memory.max", "memory/memory.limit_in_bytes")
"""Of cgroup v2 and v1. With no limit, the first says `max` and the second a vast number."""
_OWN, _LEAST, _MOST_UNASKED = 512 << 20, 128 << 20, 8 << 30
"""What the libraries and compiled code take; the least to work with; the most to take of a machine that is shared."""


def usable_memory() -> int:
    """Bytes for models and work: what a container's limit leaves, or else a part of the machine's."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for name in _LIMIT_FILES:
        with contextlib.suppress(OSError, ValueError):
            if (limit := int((CGROUP / name).read_text())) < physical:
                return max(limit - _OWN, _LEAST)
    return min(max(physical - _OWN, _LEAST), _MOST_UNASKED)
