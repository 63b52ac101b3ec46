"""Has CuPy compile to PTX, with lines that lead to the user's Python files."""

from __future__ import annotations

import ast
import inspect
import os
import threading
from types import ModuleType
from typing import Any

from . import cache, literals

# What `cupyx.jit` is made to put before each statement that it generates.
STATEMENT_MARK = "// warpstep: from "
# CuPy adds this header to every kernel that it generates.
GENERATED_MARK = "#include <cupy/carray.cuh>"


def configure(_: ModuleType) -> None:
    os.environ["CUPY_CACHE_DIR"] = cache.for_kernels("cupy")
    os.environ["CUPY_COMPILE_WITH_PTX"] = "1"


def marked_places(lines: list[str]) -> dict[int, literals.Place]:
    """The Python statements behind the lines of `cupyx.jit`'s functions."""
    found, place = {}, None
    for index, text in enumerate(lines):
        if text.lstrip().startswith(STATEMENT_MARK):
            place = literals.Place(*ast.literal_eval(text.lstrip().removeprefix(STATEMENT_MARK)))
        elif text == "}":
            place = None
        elif place:
            found[index] = place
    return found


def adapt_compiler(module: ModuleType) -> None:
    compiler: Any = module
    compile_module, compile_using_nvcc = compiler._compile_module_with_cache, compiler.compile_using_nvcc

    def compile_with_lines(source: str, *arguments: object, **settings: object) -> object:
        marked = marked_places(source.split("\n"))
        source = literals.with_line_directives(source, GENERATED_MARK in source, marked)
        return compile_module(source, *arguments, **settings)

    def nvcc_to_ptx(
        source: str, options: tuple[str, ...] = (), *arguments: object, **settings: object
    ) -> object:
        if "code_type" in settings:
            settings["code_type"] = "ptx"
            if not {"-G", "--device-debug"} & set(options):
                options += ("-G" if cache.is_debugging() else "-lineinfo",)
        return compile_using_nvcc(source, options, *arguments, **settings)

    compiler._compile_module_with_cache = compile_with_lines
    compiler.compile_using_nvcc = nvcc_to_ptx
    # Relocatable PTX loads as it is, and the device runtime has only machine code to add.
    compiler._is_cudadevrt_needed = lambda _: False


def adapt_jit(module: ModuleType) -> None:
    jit: Any = module
    transpile_function, transpile_statement = jit._transpile_func_obj, jit._transpile_stmt
    current = threading.local()

    def function_with_place(function: Any, *arguments: object, **settings: object) -> object:  # noqa: ANN401
        outer = getattr(current, "start", None)
        try:
            code = inspect.unwrap(function).__code__
            current.start = literals.Place(os.path.abspath(code.co_filename), code.co_firstlineno)
        except AttributeError:
            current.start = None
        try:
            return transpile_function(function, *arguments, **settings)
        finally:
            current.start = outer

    def marked_statement(statement: ast.stmt, *arguments: object) -> list[object]:
        code: list[object] = transpile_statement(statement, *arguments)
        if current.start is None:
            return code
        # A lambda's statement is made up, and has no line.
        place = current.start.path, current.start.line + getattr(statement, "lineno", 1) - 1
        return [STATEMENT_MARK + ascii(place), *code]

    jit._transpile_func_obj, jit._transpile_stmt = function_with_place, marked_statement
