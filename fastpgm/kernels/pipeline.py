"""Compiler pipelines that cut the wait on first use by about a third.

Numba optimises a function, and turns it into machine code, once for itself and again inside
each of its callers. A helper runs only inside kernels, so its own turn can be skipped. This leans
on Numba's internals, so releases that it was not tried on get the stock pipeline.
"""

from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_TRIED = (0, 62) <= numba.version_info[:2] <= (0, 68)


class _HelperLibrary(JITCodeLibrary):
    """Keeps the code for callers to link, and hands the machine only its globals."""

    _final_module: Any

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._final_module = self._get_module_for_linking().clone()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class _LeanLibrary(JITCodeLibrary):
    """Optimises once. The loops that matter are vectorised by hand, and the rest are short."""

    _optimize_functions = _HelperLibrary._optimize_functions

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager(opt=2, loop_vectorize=False)
        passes.run(self._final_module, builder)


def _pipeline(library: type[JITCodeLibrary]) -> type[Compiler]:
    class Pipeline(Compiler):
        def compile_extra(self, function: Any) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
            return super().compile_extra(function)

    return Pipeline if _TRIED else Compiler


HELPER, LEAN = _pipeline(_HelperLibrary), _pipeline(_LeanLibrary)
