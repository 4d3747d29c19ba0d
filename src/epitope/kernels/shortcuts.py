"""Work that Numba does and our kernels do not need. This is the one file that relies on its internals."""

from typing import Any

from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class QuickCache(FunctionCache):  # type: ignore[misc]
    """Loading a kernel needs none of the compiler's registries, which take a third of a second to import."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _NeverRun:
    """Stands in for the code generator of a library that holds no machine code."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _InnerLibrary(JITCodeLibrary):  # type: ignore[misc]
    def finalize(self) -> None:
        for library in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class InnerCompiler(Compiler):  # type: ignore[misc]
    """For a kernel that only others call. Numba would optimise and assemble it anew at every level above it."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _InnerLibrary(_NeverRun(self.state.targetctx.codegen()), function.__qualname__)
        return super().compile_extra(function)
