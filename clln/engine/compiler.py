"""How kernels are compiled, and cached on disk."""

import ctypes
import functools
import hashlib
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import numba
import platformdirs
from numba.core import caching, registry
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock

from clln.engine.memory import Struct, numba_type

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_INTERNAL = {**_OPTIONS, "nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_log = logging.getLogger("clln")


class _Kernel(registry.CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        # Numba would otherwise compile a copy for each constant that a caller passes.
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)


def kernel(function: Function) -> Function:
    """A function that only other kernels call."""
    return _Kernel(function, targetoptions=_INTERNAL)


def inline(function: Function) -> Function:
    """A kernel that is copied into its callers."""
    return _Kernel(function, targetoptions={**_INTERNAL, "forceinline": True})


class Entry:
    """A kernel with an address, compiled on first use. Calls from Python release the GIL.

    Its annotations give its signature. A closure is cached only under a `variant` name, which
    must tell it apart from every other closure of the same code.
    """

    def __init__(self, function: Callable[..., None], variant: str | None = None) -> None:
        self._cached = function.__closure__ is None or variant is not None
        if variant is not None:
            function.__qualname__ += f"_{variant}"
        self._function = function
        self._compiled: Any = None

    @global_compiler_lock
    def compile(self) -> None:
        if self._compiled is None:
            hints = get_type_hints(self._function, include_extras=True)
            arguments = tuple(numba_type(hint) for name, hint in hints.items() if name != "return")
            compiled: Any = CFunc(self._function, (arguments, numba.void), {}, _OPTIONS)
            if self._cached:
                compiled._cache = _Cache(self._function)
            compiled.compile()
            self._compiled = compiled

    @property
    def address(self) -> int:
        if self._compiled is None:
            self.compile()
        return self._compiled.address

    def __call__(self, struct: Struct) -> None:
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.address)(struct.address)


@functools.cache
def cache_folder() -> Path:
    """Named by all that the machine code depends on. Numba's own key misses edits to callees."""
    processor = registry.cpu_target.target_context.codegen().magic_tuple()
    digest = hashlib.sha256(repr((numba.__version__, sys.version, processor)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    root = os.environ.get("CLLN_CACHE_DIR") or platformdirs.user_cache_dir("clln")
    return Path(root) / digest.hexdigest()[:16]


@functools.cache
def _say_once(message: str) -> None:
    _log.warning(message)


class _Locator(caching._CacheLocator):
    def get_cache_path(self) -> str:
        return str(cache_folder())

    def get_source_stamp(self) -> str:
        return cache_folder().name

    def get_disambiguator(self) -> str:
        return "kernel"

    @classmethod
    def from_function(cls, function: Any, file: str) -> "_Locator":
        return cls()


class _Files(caching.CompileResultCacheImpl):
    _locator_classes = (_Locator,)


class _Cache(caching.Cache):
    _impl_class = _Files

    def _index_key(self, signature: Any, codegen: Any) -> str:
        return "only"  # the folder and the file's name say it all

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Skips Numba's refresh of its whole library, which only compiling needs.
            compiled = self._load_overload(signature, context)
        except Exception:  # a damaged cache is only a miss
            compiled = None
        if compiled is None:
            _say_once("Compiling the engine for this machine. This happens once, within a minute.")
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            self._impl.locator.ensure_cache_path()
            self.flush()
            super().save_overload(signature, compiled)
        except OSError as error:
            _say_once(
                f"Cannot keep the compiled engine in {cache_folder().parent} ({error.strerror}). "
                "Set CLLN_CACHE_DIR to a writable folder."
            )
