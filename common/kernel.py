"""How kernels are compiled and cached."""

import ast
import functools
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
import platformdirs

from olcpa.common.records import Record

__all__ = [
    "Floats",
    "Record",
    "batch_kernel",
    "compiled_for",
    "inline_kernel",
    "kernel",
    "quick_reference",
    "type_of",
]

Function = TypeVar("Function", bound=Callable[..., Any])
Floats: TypeAlias = npt.NDArray[np.float64]


def kernel(function: Function) -> Function:
    """Compile a real-time kernel: strict IEEE arithmetic, and no allocator to call."""
    return _compile(function, _nrt=False)


def inline_kernel(function: Function) -> Function:
    """A small kernel that is copied into its callers, where the sizes of a record's arrays are constants."""
    return _compile(function, _nrt=False, forceinline=True)


def batch_kernel(function: Function) -> Function:
    """Compile work that runs outside the loop. It may allocate, and it releases the GIL."""
    return _compile(function, nogil=True)


def compiled_for(function: Function, *arguments: object) -> Function:
    """The kernel's machine code for arguments of these types, compiled or loaded now.

    Calling it skips Numba's type dispatch, which takes longer than a small kernel. So it must only be given
    records of the same dtype.
    """
    return cast(Function, cast(Any, function).compile(tuple(map(type_of, arguments))))


def type_of(value: object) -> Any:
    """`numba.typeof`, which takes a millisecond for a record that it has seen before."""
    return _record_type(value.dtype) if isinstance(value, np.void) else numba.typeof(value)


_record_type = functools.cache(numba.from_dtype)


def quick_reference(record: Record) -> Record:
    """Stands for the record in a call to the result of `compiled_for`.

    Numba asks a record for its `data` at each call, and NumPy then describes every field, which takes 5 us.
    """
    return SimpleNamespace(data=record.data)


def _compile(function: Function, **options: bool) -> Function:
    folder = _cache_folder(function.__module__)
    # Numba reads this setting once for each function, when it is decorated.
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
    try:
        compile_lazily = numba.njit(cache=bool(folder), error_model="numpy", **options)
        return cast(Function, compile_lazily(function))
    finally:
        numba.config.CACHE_DIR = users_folder


@functools.cache
def _cache_folder(module: str) -> str:
    """A folder named after all the source that the module's kernels can reach; empty if none is writable.

    Numba itself checks only the file that defines a kernel, so an edited callee would leave stale code.
    """
    reached, pending = set(), [module]
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            pending += _source_and_imports(name)[1]
    digest = hashlib.sha256(b"".join(_source_and_imports(name)[0] for name in sorted(reached)))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("olcpa")
    folder = Path(root, "kernels", f"{module}-{digest.hexdigest()[:16]}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return ""
    return str(folder)


@functools.cache
def _source_and_imports(module: str) -> tuple[bytes, list[str]]:
    """A module's source, and the modules of its own package that it imports at the top."""
    source = Path(sys.modules[module].__file__ or "").read_bytes()
    names = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom):
            names += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    package = module.partition(".")[0] + "."
    return source, [name for name in names if name.startswith(package) and name in sys.modules]
