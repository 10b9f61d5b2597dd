"""The decorators through which everything is compiled, and the disk cache behind them."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import numba
from filelock import FileLock
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator
from numba.extending import register_jitable

from segsweep.core.locations import CACHE_ROOT

_F = TypeVar("_F", bound=Callable[..., Any])

# Kernels never allocate, so they need no reference counts, which would dominate loops this short.
OPTIONS = {"_nrt": False, "error_model": "numpy"}


def _source_digest() -> str:
    """numba checks only a kernel's own file, so the cache is keyed on every file that it can call into."""
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        source = path.read_bytes()
        if b"core.kernel import" in source or b"OPTIONS" in source or b"LEVELS =" in source:
            digest.update(source)
    return digest.hexdigest()[:16]


CACHE = CACHE_ROOT / f"kernels-{_source_digest()}"
_COMPILING = FileLock(CACHE / "compile.lock")


def is_compiled() -> bool:
    """Whether this machine has compiled any kernel of this version yet."""
    return any(CACHE.glob("*.nbc"))


class _Locator(UserProvidedCacheLocator):  # type: ignore[misc]
    """One folder wherever the source lies, so that the copy that a job brings finds its kernels compiled."""

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "_Locator":
        return cls(function, file)

    def get_cache_path(self) -> str:
        return str(CACHE)


class _Layout(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _SharedCache(FunctionCache):  # type: ignore[misc]
    """On a miss, processes take turns and look again, so that a machine compiles each kernel once."""

    _impl_class = _Layout

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.turn = ExitStack()

    def load_overload(self, signature: Any, context: Any) -> Any:
        found = super().load_overload(signature, context)
        if found is None:
            self.turn.enter_context(_COMPILING)
            found = super().load_overload(signature, context)
        return found


def kernel(function: _F) -> _F:
    """Compile on first use and keep the result on disk. No fastmath: it would tie results to a processor."""
    dispatcher = numba.njit(**OPTIONS)(function)
    cache = dispatcher._cache = _SharedCache(function)
    compile_signature = dispatcher.compile

    def compile_in_turn(signature: Any) -> Any:
        with cache.turn:
            return compile_signature(signature)

    dispatcher.compile = compile_in_turn
    return dispatcher  # type: ignore[no-any-return]


def inline(function: _F) -> _F:
    """A helper that is compiled into the kernels that call it, and stays plain Python elsewhere."""
    return register_jitable(forceinline=True, **OPTIONS)(function)  # type: ignore[no-any-return]
