"""Where clients keep what they compile under warpstep, well away from the caches that a GPU run uses."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
import shutil
import tempfile

ROOM = 8 << 20


def _has_room(path: str) -> bool:
    disk = shutil.disk_usage(path)
    # Some file systems count no blocks at all.
    return disk.total == 0 or disk.free >= ROOM


@functools.cache
def root() -> str:
    """The first call in each process drops what was used longest ago, if there is too much."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for parent in home, os.path.join(tempfile.gettempdir(), f"warpstep-{os.geteuid()}"):
        path = os.path.join(parent, "warpstep", "clients")
        try:
            os.makedirs(parent, 0o700, exist_ok=True)
            # Whoever else could write here could choose the code that runs.
            if os.path.isabs(parent) and (parent == home or os.lstat(parent).st_uid == os.geteuid()):
                os.makedirs(path, 0o700, exist_ok=True)
                ctypes.CDLL("libcuda.so.1").warpstep_trim_cache(os.fsencode(path))
                if os.access(path, os.W_OK) and _has_room(path):
                    return path
        except OSError:
            continue
    raise OSError(f"warpstep cannot write in {home}; set XDG_CACHE_HOME to a folder that it can write in")


def folder(name: str) -> str:
    path = os.path.join(root(), name)
    os.makedirs(path, exist_ok=True)
    return path


def is_debugging() -> bool:
    return "WARPSTEP_DEBUG_INFO" in os.environ


def checks() -> str:
    """Empty unless kernels are checked, now or in a replay. Then it is "usual" or "strict"."""
    return os.environ.get("WARPSTEP_CHECKS", "")


def for_kernels(client: str) -> str:
    """Under the debugger kernels are compiled in a way that the client's keys know nothing of."""
    return folder(f"{client}-debug" if is_debugging() else client)


def save_source(source: str, *, is_generated: bool) -> str:
    """Gives a string of CUDA a file, for findings and the debugger to quote.

    A finding in generated code is shown at the Python line that launched it. The checker knows such
    code by its folder.
    """
    data = source.encode(errors="replace")
    parent = folder("generated" if is_generated else "strings")
    path = os.path.join(parent, hashlib.sha256(data).hexdigest()[:16] + ".cu")
    with contextlib.suppress(FileNotFoundError):
        # The cache keeps what was used last.
        os.utime(path)
        return path
    with tempfile.NamedTemporaryFile(dir=parent, delete=False) as file:
        file.write(data)
    os.replace(file.name, path)
    return path


def line_directive(path: str, line: int) -> str:
    escaped = path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'#line {line} "{escaped}"'
