"""The memory budget, and the block sizes that follow from it and from the cache."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ridgekit.errors import RidgekitError, TooLargeError
from ridgekit.linalg.backend import on_gpu
from ridgekit.linalg.threads import chosen_threads

SHARE_OF_FREE = 0.6
# Needs below this are granted without asking the system, which would slow small fits.
TRIVIAL_BYTES = 32 * 10**6
CACHED_NUMBERS = 100_000
# A GPU wants few large calls.
GPU_NUMBERS = 50_000_000
UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, which version 2 leaves unnamed: the file with the limit, and the key of what cannot be freed.
CGROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


@dataclass(frozen=True)
class Budget:
    """How many bytes a fit may allocate. `given` is None for a share of what is free."""

    given: int | None = None

    @classmethod
    def parse(cls, memory: str | float | None) -> "Budget":
        if memory is None:
            return cls()
        match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d+)?) ?([kmgt]i?|)b?", str(memory).strip().lower())
        if not match or not float(match[1]):
            raise RidgekitError(f"memory={memory!r} is not a size; write it like '2GB' or '500MB'")
        return cls(int(float(match[1]) * UNITS[match[2]]))

    @cached_property
    def bytes(self) -> int:
        return self.given or int(SHARE_OF_FREE * _free_bytes())

    def allows(self, need: float) -> bool:
        return (self.given is None and need < TRIVIAL_BYTES) or need <= self.bytes

    def require(self, need: float, what: str, alternative: str) -> None:
        if not self.allows(need):
            raise TooLargeError(
                f"{what} needs {size_text(need)}, but the memory budget is {size_text(self.bytes)}; "
                f"{alternative}, or allow more memory"
            )


def size_text(count: float) -> str:
    unit = next((unit for unit in "tgmk" if count >= UNITS[unit]), "")
    return f"{count / UNITS[unit]:,.1f} {unit.upper()}B"


def block_rows(width: int, least: int = 256, like: object = None) -> int:
    """Rows per block, such that `width` numbers for each suit the cache of the device of `like`."""
    # Threads queue for the interpreter between calls, so more of them need longer calls.
    numbers = GPU_NUMBERS if on_gpu(like) else CACHED_NUMBERS * min(max(chosen_threads() - 1, 1), 5)
    return max(least, numbers // max(width, 1))


def slices(count: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def _free_bytes() -> int:
    import psutil

    return max(min([int(psutil.virtual_memory().available), *_cgroup_room()]), TRIVIAL_BYTES)


def _cgroup_room() -> Iterator[int]:
    """What is left under the limit of the process's own cgroup, and of each one above it."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controller, own = line.split(":", 2)
        if controller not in CGROUP_FILES:
            continue
        (limit_file, used_key), group = CGROUP_FILES[controller], Path(own.lstrip("/"))
        for folder in (CGROUP_ROOT / controller / name for name in (group, *group.parents)):
            # Without a limit the file is absent or says "max".
            with suppress(OSError, ValueError, KeyError):
                limit = int((folder / limit_file).read_text())
                usage = dict(entry.split() for entry in (folder / "memory.stat").read_text().splitlines())
                yield limit - int(usage[used_key])
