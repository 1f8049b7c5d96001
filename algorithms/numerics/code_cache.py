"""Where compiled code is kept: in a folder for each digest of the sources that it is made from."""

import atexit
import functools
import hashlib
import inspect
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import UserProvidedCacheLocator
from platformdirs import user_cache_path


class _ByContent(UserProvidedCacheLocator):  # type: ignore[misc]
    """Numba adds the source's path to the cache's. Without it, compiled code also serves a moved or a new install."""

    @classmethod
    def get_suitable_cache_subpath(cls, py_file: str) -> str:
        return ""


numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}._ByContent"


def sources(entry: Callable[..., Any]) -> tuple[str, int]:
    """A digest of the files and constants that a function is compiled from, since numba watches only its own file;
    and the length of all its code."""
    functions, parts = [entry], {_source("algorithms.numerics.compiled")}
    for function in functions:
        parts.add(_source(function.__module__))
        for name, value in _references(function):
            if inspect.isfunction(value) and _is_ours(value.__module__) and value not in functions:
                functions.append(value)
            elif isinstance(value, int | float | tuple | np.ndarray | np.dtype):
                parts.add(f"{function.__module__}.{name}={value!r}")
            elif inspect.isclass(value) and _is_ours(value.__module__):
                parts.add(_source(value.__module__))
            elif inspect.ismodule(value) and _is_ours(value.__name__):
                parts.add(_source(value.__name__))
    digest = hashlib.sha256("".join(sorted(parts)).encode()).hexdigest()[:16]
    return digest, sum(len(function.__code__.co_code) for function in functions)


def _references(function: Any) -> Iterator[tuple[str, object]]:
    """What a function names: variables of its closure and its module, and attributes of the project's modules."""
    code = function.__code__
    yield from zip(code.co_freevars, (cell.cell_contents for cell in function.__closure__ or ()), strict=True)
    used = {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
    yield from used.items()
    for module in used.values():
        if inspect.ismodule(module) and _is_ours(module.__name__):
            yield from ((name, getattr(module, name)) for name in code.co_names if hasattr(module, name))


def _is_ours(module: str) -> bool:
    return module.startswith(("algorithms.", "service."))


@functools.cache
def _source(module: str) -> str:
    return Path(inspect.getfile(sys.modules[module])).read_text(encoding="utf-8")


@functools.cache
def cache_root() -> Path:
    root = Path(os.environ.get("VERMIS_CACHE_DIR") or user_cache_path("vermis"))
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        # With nowhere to keep the cache, compile at each start rather than fail.
        root = Path(tempfile.mkdtemp(prefix="vermis-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root
