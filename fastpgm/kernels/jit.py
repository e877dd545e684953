"""The decorators that compile every kernel."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# Numba's cache notices an edit to a function's own file alone. Naming the cached code after
# all the sources keeps an upgrade from running a stale callee.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:10] + ("b" if numba.config.BOUNDSCHECK else "")

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a serial function that releases the GIL, and cache it where that is possible."""
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return numba.njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # nowhere is writable
        return numba.njit(**_OPTIONS, **options)(function)


def lean_kernel(function: Callable[..., Any]) -> Any:
    """Compile a kernel that allocates nothing, so that it and its helpers count no references."""
    return kernel(function, _nrt=False)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function for kernels alone, which is quicker. Python must never call it."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


class _CompileNotice(event.Listener):
    """Says once why the first call is slow."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.said = True
            print("fastpgm: compiling kernels on first use; later runs reuse them", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
