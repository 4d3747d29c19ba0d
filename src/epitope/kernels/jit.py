"""The project's JIT options, and the private cache that keeps compiled kernels between runs."""

import hashlib
import logging
import mmap
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
import platformdirs
from numba.core import event
from numba.extending import register_jitable
from numpy.typing import NDArray

from epitope.kernels.shortcuts import InnerCompiler, QuickCache

Function = TypeVar("Function", bound=Callable[..., Any])
Bytes: TypeAlias = NDArray[np.uint8]
Record: TypeAlias = Any  # one element of a structured array; kernels get it by reference
Records: TypeAlias = NDArray[Any]

# Without Numba's allocator there is no reference counting, whose atomics cost more than decoding a packet.
OPTIONS = {"boundscheck": True, "nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
INNER_OPTIONS = OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": InnerCompiler}
KERNEL_PACKAGES = ("kernels", "capture", "protocols", "flows")
RULE_KERNELS = "rules/screen"  # cached apart, since most runs have no rules

log = logging.getLogger(__name__)


def kernel(function: Function) -> Function:
    """A function that other kernels call. Unlike `njit`, this does not compile again for each literal argument."""
    return cast(Function, register_jitable(forceinline=False, **INNER_OPTIONS)(function))


def hot_kernel(function: Function) -> Function:
    """A kernel that runs for every packet, and is merged into its one caller."""
    return cast(Function, register_jitable(forceinline=True, **INNER_OPTIONS)(function))


def entry_kernel(function: Function) -> Function:
    """A kernel that Python calls, once per batch."""
    folder = _cache_folder(RULE_KERNELS) if function.__module__.startswith("epitope.rules.") else _cache_folder()
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        compiled = numba.njit(**OPTIONS)(function)
        if folder and not numba.config.DISABLE_JIT:
            compiled._cache = QuickCache(function)
        return cast(Function, compiled)
    finally:
        numba.config.CACHE_DIR = theirs


def record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


def sparse_zeros(count: int, dtype: np.dtype[Any]) -> Records:
    """A table that takes memory only where it is used. NumPy's own would ask for huge pages, which defeats that."""
    return np.frombuffer(mmap.mmap(-1, count * dtype.itemsize, access=mmap.ACCESS_COPY), dtype)


@cache
def _cache_folder(*others: str) -> Path | None:
    """Keyed by all kernel source, since Numba misses edits to a callee. Private, since it holds pickles."""
    package = Path(__file__).parents[1]
    names = (*KERNEL_PACKAGES, *others)
    sources = (path.read_bytes() for name in names for path in sorted((package / name).glob("*.py")))
    sources = (source for source in sources if b"kernel\ndef " in source or b"= record(" in source)
    return private_cache(f"kernels-{hashlib.sha256(b''.join(sources)).hexdigest()[:16]}")


def private_cache(name: str) -> Path | None:
    """A folder in the user's cache that nobody else can write to, or None with a warning."""
    root = platformdirs.user_cache_path("epitope")
    folder = root / name
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.stat()
    except OSError as error:
        log.warning("%s: %s; every run will compile again", root, error.strerror)
        return None
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        log.warning("%s: not private to this user, so not used; every run will compile again", folder)
        return None
    return folder


class _CompileNotice(event.Listener):  # type: ignore[misc]
    said = False

    def on_start(self, compiling: Any) -> None:
        if not self.said and compiling.data["dispatcher"].py_func.__module__.startswith("epitope."):
            self.said = True
            log.info("First run: compiling kernels, which can take half a minute.")

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
