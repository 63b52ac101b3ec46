"""Has numba-cuda compile with lines, and give its shared and local arrays their names and their bounds."""

# Numba and llvmlite have no types to name.
# ruff: noqa: ANN401

from __future__ import annotations

import math
import re
import threading
import warnings
from types import ModuleType
from typing import Any

from . import cache

# An address space of NVVM IR.
LOCAL = 5

# `target` is the variable that the statement being lowered assigns.
lowered = threading.local()


def adapt_dispatcher(module: ModuleType) -> None:
    from numba.cuda.core.errors import NumbaDebugInfoWarning

    dispatcher: Any = module
    compile_cuda = dispatcher.compile_cuda

    def compile_with_lines(*arguments: object, **settings: Any) -> object:
        if settings.get("debug"):
            return compile_cuda(*arguments, **settings)
        # Not `debug=True`, which also changes what a kernel does: it makes a division by zero raise.
        if cache.is_debugging():
            settings.update(nvvm_options={**settings["nvvm_options"], "opt": 0, "g": None}, lto=False)
        if not settings.get("lineinfo"):
            warnings.filterwarnings("ignore", "Could not find source", NumbaDebugInfoWarning)
        return compile_cuda(*arguments, **{**settings, "lineinfo": True})

    dispatcher.compile_cuda = compile_with_lines


def adapt_debuginfo(module: ModuleType) -> None:
    """Sees to it that what compiles without lines compiles with them too."""
    from llvmlite import ir

    describer = module.CUDADIBuilder
    create, set_flags = describer.__init__, describer._set_module_flags

    def create_without_types(
        self: Any, *arguments: object, directives_only: bool, **settings: object
    ) -> None:
        """Numba can't describe every type. Lines need none, and the debugger gets ours."""
        create(self, *arguments, directives_only=directives_only and not cache.is_debugging(), **settings)
        if directives_only or cache.is_debugging():
            signature = {"types": self.module.add_metadata([None])}
            self._di_subroutine_type = lambda *_: self.module.add_debug_info("DISubroutineType", signature)
            self.mark_variable = self.update_variable = lambda *_, **__: None

    def set_flags_as_nvrtc_does(self: Any) -> None:
        """LTO refuses modules whose flags are merged by different rules."""
        set_flags(self)
        flags = self.module.get_named_metadata("llvm.module.flags")
        for index, flag in enumerate(flags.operands):
            if flag.operands[1].string == "Debug Info Version":
                flags.operands[index] = self.module.add_metadata([ir.IntType(32)(1), *flag.operands[1:]])
        flags.operands[:] = dict.fromkeys(flags.operands)

    describer.__init__, describer._set_module_flags = create_without_types, set_flags_as_nvrtc_does


def adapt_codegen(module: ModuleType) -> None:
    """With `cache=True`, one index then holds our entries and a GPU's, and each run finds only its own."""
    codegen: Any = module
    magic_tuple, rebuild = codegen.JITCUDACodegen.magic_tuple, codegen.CUDACodeLibrary._rebuild
    mark = "warpstep debug" if cache.is_debugging() else "warpstep"
    mark = f"{mark} {cache.checks()}".strip()

    def rebuild_unlinked(_: type, /, **states: object) -> object:
        # The PTX behind a cubin is in another cache, which may have been emptied since.
        return rebuild(**{**states, "cubin_cache": {}})

    codegen.JITCUDACodegen.magic_tuple = lambda self: (*magic_tuple(self), mark)
    rebuild_unlinked.__name__ = "_rebuild"
    codegen.CUDACodeLibrary._rebuild = classmethod(rebuild_unlinked)


def adapt_lowering(module: ModuleType) -> None:
    lowering: Any = module
    lower_inst, post_lower = lowering.CUDALower.lower_inst, lowering.CUDALower.post_lower

    def lower_noting_target(self: object, statement: object) -> None:
        lowered.target = getattr(getattr(statement, "target", None), "name", "")
        lower_inst(self, statement)

    def give_calls_lines(self: Any) -> None:
        """LTO fails if it inlines code that has lines at a call that has none."""
        if self.context.enable_debuginfo and "g" not in (self.flags.nvvm_options or {}):
            for instruction in (it for block in self.function.blocks for it in block.instructions):
                if instruction.opname == "call" and "dbg" not in instruction.metadata:
                    instruction.set_metadata("dbg", self.debuginfo._add_location(self.defn_loc.line))
        post_lower(self)

    lowering.CUDALower.lower_inst, lowering.CUDALower.post_lower = lower_noting_target, give_calls_lines
    if cache.is_debugging():
        from . import numba_variables

        numba_variables.describe_in(lowering.CUDALower)


def named_symbol(symbol: str) -> str:
    """A symbol that demangles to the name of the variable being assigned, as C++'s static locals do."""
    name = getattr(lowered, "target", "").partition(".")[0]
    return f"_ZZ{len(symbol)}{symbol}E{len(name)}{name}" if re.fullmatch(r"\w+", name, re.ASCII) else symbol


def own_local_variable(context: Any, builder: Any, ty: Any, symbol: str, alignment: int) -> Any:
    """The compiler would pack a function's arrays into one, in which an overrun goes unseen."""
    from llvmlite import ir

    size = context.get_abi_sizeof(ty)
    text = f"{{ .local .align {alignment} .b8 {symbol}[{size}]; mov.u64 $0, {symbol}; }}"
    with builder.goto_entry_block():
        address = builder.asm(ir.FunctionType(ir.IntType(64), []), text, "=l", [], side_effect=True)
        pointer = builder.addrspacecast(builder.inttoptr(address, ty.as_pointer(LOCAL)), ty.as_pointer())
        # Numba starts every local array as zeros, though it doesn't promise to.
        if cache.checks() != "strict":
            builder.store(ty(None), pointer)
    return pointer


def adapt_arrays(module: ModuleType) -> None:
    from llvmlite import ir

    arrays: Any = module
    generic_array = arrays._generic_array

    def named_array(context: Any, builder: Any, **settings: Any) -> object:
        count, symbol = math.prod(settings["shape"]), named_symbol(settings["symbol_name"])
        if settings["addrspace"] != LOCAL:
            # Dynamic shared memory is one array, whatever it is called.
            return generic_array(
                context, builder, **{**settings, "symbol_name": symbol} if count else settings
            )
        array = generic_array(context, builder, **settings)
        ty = ir.ArrayType(context.get_data_type(settings["dtype"]), count)
        # No element needs more.
        alignment = max(settings.get("alignment") or 0, 16)
        pointer = own_local_variable(context, builder, ty, symbol, alignment)
        array_type = arrays.types.Array(settings["dtype"], len(settings["shape"]), "C")
        fields = context.make_array(array_type)(context, builder, array)
        fields.data = builder.bitcast(pointer, fields.data.type)
        return fields._getvalue()

    arrays._generic_array = named_array
