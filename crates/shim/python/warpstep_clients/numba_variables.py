"""Describes a Numba function's variables for the debugger.

Numba splits a variable into one for each assignment, and its own DWARF loses track of them. Here each
of the source's variables gets one place in memory, which every assignment also writes.
"""

# Numba and llvmlite have no types to name.
# ruff: noqa: ANN401

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.cuda import cgutils, debuginfo, types

Metadata = Any


class Types:
    """The DWARF types of one module. The debugger knows an array and a tuple by their names."""

    def __init__(self, context: Any, module: Any) -> None:
        self.context, self.module = context, module

    def entry(self, kind: str, tag: str, size: int, **fields: object) -> Metadata:
        return self.module.add_debug_info(
            kind, {"tag": ir.DIToken(f"DW_TAG_{tag}"), "size": 8 * size, **fields}
        )

    def base(self, name: str, encoding: str, size: int) -> Metadata:
        return self.entry(
            "DIBasicType", "base_type", size, name=name, encoding=ir.DIToken(f"DW_ATE_{encoding}")
        )

    def size(self, ty: Any) -> int:
        return int(self.context.get_abi_sizeof(ty))

    def struct(self, name: str, size: int, members: list[tuple[str, Metadata, int, int]]) -> Metadata:
        """Each member has a name, a type, an offset and a size."""
        entries = [
            self.entry("DIDerivedType", "member", size, name=name, baseType=ty, offset=8 * offset)
            for name, ty, offset, size in members
        ]
        elements = self.module.add_metadata(entries)
        return self.entry("DICompositeType", "structure_type", size, name=name, elements=elements)

    def laid_out(self, name: str, layout: Any, members: dict[int, tuple[str, Metadata]]) -> Metadata:
        """A struct with some of the elements of an LLVM type, by their indices."""
        end, placed = 0, []
        for index, element in enumerate(layout.elements):
            alignment, size = self.context.get_abi_alignment(element), self.size(element)
            offset = -(-end // alignment) * alignment
            placed += [(*members[index], offset, size)] if index in members else []
            end = offset + size
        return self.struct(name, self.size(layout), placed)

    def pointer(self, target: Metadata) -> Metadata:
        return self.entry("DIDerivedType", "pointer_type", 8, baseType=target)

    def in_memory(self, ty: Any) -> Metadata:
        """As an array's element. Only a record differs from its value, which is a pointer."""
        if isinstance(ty, types.NestedArray):
            counts = [self.module.add_debug_info("DISubrange", {"count": count}) for count in ty.shape]
            element, counts = self.in_memory(ty.dtype), self.module.add_metadata(counts)
            size = self.size(self.context.get_data_type(ty))
            return self.entry("DICompositeType", "array_type", size, baseType=element, elements=counts)
        if not isinstance(ty, types.Record):
            return self.of(ty)
        sizes = {name: self.size(self.context.get_data_type(field)) for name, field in ty.members}
        fields = [(name, self.in_memory(field), ty.offset(name), sizes[name]) for name, field in ty.members]
        return self.struct("record", ty.size, fields)

    def of(self, ty: Any) -> Metadata:
        ty = types.unliteral(ty)
        layout = self.context.get_value_type(ty)
        if isinstance(ty, types.Boolean):
            return self.base("boolean", "boolean", 1)
        if isinstance(ty, types.Integer):
            return self.base(str(ty), "signed" if ty.signed else "unsigned", self.size(layout))
        if isinstance(ty, types.Float):
            return self.base(str(ty), "float", self.size(layout))
        if str(ty) == "__nv_bfloat16":
            return self.base("__bf16", "float", 2)
        if isinstance(ty, types.Record):
            return self.entry("DIDerivedType", "reference_type", 8, baseType=self.in_memory(ty))
        if isinstance(ty, types.CPointer):
            return self.pointer(self.in_memory(ty.dtype))
        if isinstance(ty, types.EnumMember):
            return self.of(ty.dtype)
        if isinstance(ty, types.BaseTuple):
            names = getattr(ty, "fields", None) or [str(index) for index in range(len(ty))]
            return self.laid_out(
                f"tuple[{', '.join(str(types.unliteral(it)) for it in ty)}]",
                layout,
                dict(enumerate(zip(names, map(self.of, ty)))),
            )
        model = self.context.data_model_manager[ty]
        if isinstance(ty, types.Array):
            members = {"data": self.pointer(self.in_memory(ty.dtype))}
            members.update((name, self.of(model.get_type(name))) for name in ("itemsize", "shape", "strides"))
            name = f"array({ty.dtype}, {ty.ndim}d, {ty.layout})"
            return self.laid_out(
                name, layout, {model.get_field_position(it[0]): it for it in members.items()}
            )
        if hasattr(model, "_fields") and isinstance(layout, ir.LiteralStructType):
            fields = zip(model._fields, map(self.of, model._members))
            return self.laid_out(str(ty), layout, dict(enumerate(fields)))
        if isinstance(layout, ir.IntType):
            return self.base(str(ty), "signed", self.size(layout))
        return self.struct(str(ty), self.size(layout), [])


def source_name(name: str) -> str:
    return name.partition(".")[0]


def has_value(ty: Any) -> bool:
    """Functions, modules and the like exist only while Numba compiles."""
    return not isinstance(ty, (types.Dummy, types.Callable, types.Phantom, types.Omitted))


def is_plain(ty: Any) -> bool:
    """Whether it is a number that converts to any other with one instruction."""
    is_number = isinstance(ty, (types.Integer, types.Boolean)) or ty in (types.float32, types.float64)
    return is_number and not isinstance(ty, types.Literal)


class Homes:
    """The places of one function's variables."""

    def __init__(self, lower: Any) -> None:
        self.lower, self.types = lower, Types(lower.context, lower.module)
        # Each variable's type, its place, and a copy by which the code can tell that the user has set it.
        self.places: dict[str, tuple[Any, Any, Any]] = {}
        arguments = list(zip(lower.fndesc.args, lower.fnargs, lower.fndesc.argtypes))
        versions = {name: [ty] for name, _, ty in arguments}
        lines = dict.fromkeys(versions, lower.defn_loc.line)
        code = lower.func_ir.func_id.code
        for statement in (statement for block in lower.blocks.values() for statement in block.body):
            name = getattr(getattr(statement, "target", None), "name", "")
            if source_name(name) in code.co_varnames + code.co_cellvars and name in lower.fndesc.typemap:
                versions.setdefault(source_name(name), []).append(lower.typeof(name))
                lines.setdefault(source_name(name), statement.loc.line)
        for name, its_types in versions.items():
            its_types = [types.unliteral(ty) for ty in its_types if has_value(ty)]
            ty = lower.context.typing_context.unify_types(*its_types) if its_types else None
            if ty is not None:
                self.declare(name, ty, lines[name])
        with debuginfo.suspend_emission(lower.builder):
            for argument in arguments:
                self.store(*argument)

    def declare(self, name: str, ty: Any, line: int) -> None:
        lower = self.lower
        # Kernels take a boolean as one bit, but memory has only bytes.
        layout = ir.IntType(8) if ty == types.boolean else lower.context.get_value_type(ty)
        place = cgutils.alloca_once(lower.builder, layout, name=f"{name}.home")
        self.places[name] = ty, place, cgutils.alloca_once(lower.builder, layout) if is_plain(ty) else None
        # Once its address is taken, the compiler can't move it to registers and lose track of it.
        lower.builder.asm(ir.FunctionType(ir.VoidType(), [place.type]), "", "l", [place], side_effect=True)
        variable = {
            "name": name,
            "arg": lower.fndesc.args.index(name) + 1 if name in lower.fndesc.args else 0,
            "scope": lower.debuginfo.subprograms[-1],
            "file": lower.debuginfo.difile,
            "line": line,
            "type": self.types.of(ty),
        }
        signature = ir.FunctionType(ir.VoidType(), [ir.MetaDataType()] * 3)
        declare = cgutils.get_or_insert_function(lower.module, signature, "llvm.dbg.declare")
        described = lower.module.add_debug_info("DILocalVariable", variable)
        lower.debuginfo.mark_location(lower.builder, lower.defn_loc.line)
        lower.builder.call(declare, [place, described, lower.module.add_debug_info("DIExpression", {})])

    def store(self, name: str, value: Any, ty: Any) -> None:
        if source_name(name) in self.places and has_value(ty):
            builder, (own_type, *places) = self.lower.builder, self.places[source_name(name)]
            value = self.lower.context.cast(builder, value, ty, own_type)
            value = builder.zext(value, ir.IntType(8)) if own_type == types.boolean else value
            for place in filter(None, places):
                builder.store(value, place)

    def load(self, name: str, value: Any, ty: Any) -> Any:
        """Numba's own value, unless the user has set another. After `a, b = b, a` it may be an old one."""
        own_type, place, copy = self.places.get(source_name(name), (None, None, None))
        if copy is None or not is_plain(ty):
            return value
        builder, bits = self.lower.builder, ir.IntType(8 * self.types.size(place.type.pointee))
        now, stored = builder.load(place), builder.load(copy)
        is_set = builder.icmp_unsigned("!=", builder.bitcast(now, bits), builder.bitcast(stored, bits))
        now = builder.trunc(now, ir.IntType(1)) if own_type == types.boolean else now
        return builder.select(is_set, self.lower.context.cast(builder, now, own_type, ty), value)


def describe_in(lower: Any) -> None:
    """Changes the class that lowers a function to LLVM IR."""
    pre_lower, storevar, loadvar = lower.pre_lower, lower.storevar, lower.loadvar

    def pre_lower_with_homes(self: Any) -> None:
        pre_lower(self)
        self.poly_var_typ_map = {}
        self.homes = Homes(self) if self.context.enable_debuginfo and self.generator_info is None else None

    def store_at_home(self: Any, value: Any, name: str, argidx: int | None = None) -> None:
        storevar(self, value, name, argidx)
        if getattr(self, "homes", None) and argidx is None:
            self.homes.store(name, value, self.typeof(name))

    def load_from_home(self: Any, name: str) -> Any:
        value = loadvar(self, name)
        return self.homes.load(name, value, self.typeof(name)) if getattr(self, "homes", None) else value

    lower.pre_lower, lower.storevar, lower.loadvar = pre_lower_with_homes, store_at_home, load_from_home
