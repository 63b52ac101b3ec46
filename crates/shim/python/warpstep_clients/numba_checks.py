"""Brings out the bugs that numba-cuda's own ways with memory hide, in runs that are checked."""

# Numba and llvmlite have no types to name.
# ruff: noqa: ANN401

from __future__ import annotations

import os
from types import ModuleType
from typing import Any

from . import cache

# Numba puts an array behind its bookkeeping, with room to align it. Here it is an allocation of its own.
EXACT_ARRAYS = """
static __device__ void warpstep_free_array(void *data, size_t, void *) { free(data); }

extern "C" __device__ NRT_MemInfo *NRT_MemInfo_alloc_aligned(size_t size, unsigned align) {
  if (size == 0) return warpstep_padded_array(size, align);
  void *data = malloc(size);
  NRT_MemInfo *info = data ? NRT_MemInfo_new(data, size, warpstep_free_array, NULL) : NULL;
  if (!info) free(data);
  return info;
}
"""
PADDED_ARRAYS = "NRT_MemInfo *NRT_MemInfo_alloc_aligned(size_t size, unsigned align) {"


def adapt_runtime(module: ModuleType) -> None:
    library = module.NRT_LIBRARY
    if cache.checks() and PADDED_ARRAYS in library.data:
        renamed = PADDED_ARRAYS.replace("NRT_MemInfo_alloc_aligned", "warpstep_padded_array")
        library._data = library.data.replace(PADDED_ARRAYS, renamed) + EXACT_ARRAYS


def adapt_frees(module: ModuleType) -> None:
    # With no frees put off, Numba makes them itself.
    if not cache.checks() or module.config.CUDA_DEALLOCS_COUNT == 0:
        return
    from .frees import Returns

    pending, returns, process = module._PendingDeallocs, Returns(), os.getpid
    add_item = pending.add_item

    def free_at_once(self: Any, destructor: Any, handle: Any, *size: object) -> None:
        if getattr(destructor, "__name__", "") == "cuMemFree" and not self.is_disabled:
            returns.take(int(handle), process())
        else:
            add_item(self, destructor, handle, *size)

    pending.add_item = free_at_once


def fail(context: Any, builder: Any, condition: Any, message: str) -> None:
    """As `assert` does in CUDA C++."""
    from llvmlite import ir
    from numba.cuda import cgutils

    text, line, size = ir.IntType(8).as_pointer(), ir.IntType(32), ir.IntType(64)
    signature = ir.FunctionType(ir.VoidType(), [text, text, line, text, size])
    with cgutils.if_unlikely(builder, condition):
        what, where = (context.insert_string_const_addrspace(builder, it) for it in (message, "numba"))
        failure = cgutils.get_or_insert_function(builder.module, signature, "__assertfail")
        builder.call(failure, [what, where, line(0), where, size(1)])


def adapt_indexing(module: ModuleType) -> None:
    """An index past its axis may land in another row. One that leaves the array is an ordinary overrun."""
    if not cache.checks():
        return
    arrays: Any = module
    basic_indexing, types, unpack = arrays.basic_indexing, arrays.types, arrays.cgutils.unpack_tuple

    def index_within_axes(
        context: Any, builder: Any, ty: Any, array: Any, kinds: Any, indices: Any, *rest: Any, **settings: Any
    ) -> object:
        if ty.ndim == len(kinds) > 1 and all(isinstance(kind, types.Integer) for kind in kinds):
            zero, one = (context.get_constant(types.intp, number) for number in (0, 1))
            offset, last, is_past = zero, zero, arrays.cgutils.false_bit
            axes = (unpack(builder, part, ty.ndim) for part in (array.shape, array.strides))
            for kind, given, size, stride in zip(kinds, indices, *axes):
                index = arrays.fix_integer_index(context, builder, kind, given, size)
                is_past = builder.or_(is_past, builder.icmp_unsigned(">=", index, size))
                offset = builder.add(offset, builder.mul(index, stride))
                last = builder.add(last, builder.mul(builder.sub(size, one), stride))
            is_inside = builder.and_(
                builder.icmp_signed(">=", offset, zero), builder.icmp_signed("<=", offset, last)
            )
            fail(context, builder, builder.and_(is_past, is_inside), "each index lies within its axis")
        return basic_indexing(context, builder, ty, array, kinds, indices, *rest, **settings)

    arrays.basic_indexing = index_within_axes
