"""Finds the Python string literals that a piece of CUDA source was put together from.

A literal counts only if all its lines are in the source, one after another. Its format fields match
anything within a line. Source that was built in any other way keeps the lines of its own text.
"""

from __future__ import annotations

import ast
import functools
import linecache
import os
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from . import cache

# What formatting may replace: an f-string's field (a NUL here), or one for `%`, `Template` or `format`.
FIELD = re.compile(r"\0|%%|%(?:\(\w+\))?[sdifgr]|\$\{\w+\}|\$\w+|\{\{|\}\}|\{\w*\}")
# A template with less text of its own than this could match by chance.
MIN_TEMPLATE_TEXT = 12
LIBRARY = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3")


class Place(NamedTuple):
    path: str
    line: int


class Literal(NamedTuple):
    # Each line's text between its fields, and where it is.
    lines: list[tuple[list[str], Place]]
    size: int


def trimmed(line: str) -> str:
    """CuPy indents the code that it is given, and adds a semicolon."""
    return line.strip().rstrip("; ")


def strings(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value, node
    elif isinstance(node, ast.JoinedStr):
        yield "".join(str(it.value) if isinstance(it, ast.Constant) else "\0" for it in node.values), node
    else:
        for child in ast.iter_child_nodes(node):
            yield from strings(child)


def literal(value: str, node: ast.expr, path: str, file: list[str]) -> Literal:
    lines = []
    last, start = node.end_lineno or node.lineno, node.lineno
    for text in filter(None, map(trimmed, value.split("\n"))):
        pieces = FIELD.split(text)
        # Escapes and joined literals part the string's lines from the file's, so look for each.
        word = max(re.split(r"[\0\\'\"\t{}]", text), key=len)
        number = next((it for it in range(start, last + 1) if word in file[it - 1]), min(start, last))
        lines.append((pieces, Place(path, number)))
        start = number + ("\\n" not in file[number - 1].rstrip("n\\'\",) \n"))
    return Literal(lines, sum(len(piece.replace(" ", "")) for pieces, _ in lines for piece in pieces))


@functools.cache
def literals_in(path: str) -> list[Literal]:
    file = linecache.getlines(path)
    text = "".join(file)
    if not any(word in text for word in ("cupy", "Kernel", "__global__", "__device__")):
        return []
    try:
        code = [it for it in strings(ast.parse(text)) if re.search("[=;]", it[0])]
    except (SyntaxError, ValueError, RecursionError):
        return []
    found = (literal(value, node, path, file) for value, node in code)
    return [it for it in found if it.size >= MIN_TEMPLATE_TEXT or [len(p) for p, _ in it.lines] == [1]]


def is_users(path: object) -> bool:
    return isinstance(path, str) and path.endswith(".py") and not LIBRARY.search(path)


def callers() -> dict[str, int]:
    """The user's files on the stack, innermost first, each with the line that it has reached."""
    import traceback

    reached: dict[str, int] = {}
    for frame, line in traceback.walk_stack(sys._getframe()):
        if is_users(frame.f_code.co_filename):
            reached.setdefault(os.path.abspath(frame.f_code.co_filename), line)
    return reached


def matches(pieces: list[str], text: str) -> bool:
    if len(pieces) == 1:
        return text == pieces[0]
    if not (text.startswith(pieces[0]) and text.endswith(pieces[-1])):
        return False
    at = 0
    for piece in pieces:
        at = text.find(piece, at)
        if at < 0:
            return False
        at += len(piece)
    return True


def places(source: str) -> dict[int, Place]:
    """Where lines of the source, counted from 0, are in the user's Python files."""
    lines = [(index, text) for index, text in enumerate(map(trimmed, source.split("\n"))) if text]
    reached = callers()
    # A lazy module may import things when asked for an attribute.
    modules = [it for it in list(sys.modules.values()) if type(it) is type(sys)]
    loaded = filter(is_users, (vars(module).get("__file__", "") for module in modules))
    paths = list(dict.fromkeys([*reached, *map(os.path.abspath, loaded)]))

    def rank(it: Literal) -> tuple[int, int, bool, int]:
        """The fullest match wins. Of equal ones, the nearest above the call is the likeliest."""
        path, line = it.lines[0][1]
        distance = reached.get(path, line) - line
        return -it.size, paths.index(path), distance < 0, abs(distance)

    candidates = [it for path in paths for it in literals_in(path)]
    candidates = [it for it in candidates if all(p in source for pieces, _ in it.lines for p in pieces)]
    found: dict[int, Place] = {}
    for candidate in sorted(candidates, key=rank):
        for start in range(len(lines) - len(candidate.lines) + 1):
            pairs = list(zip(lines[start : start + len(candidate.lines)], candidate.lines))
            if all(index not in found and matches(pieces, text) for (index, text), (pieces, _) in pairs):
                found.update((index, place) for (index, _), (_, place) in pairs)
    return found


def with_line_directives(
    source: str, is_generated: bool = False, marked: dict[int, Place] | None = None
) -> str:
    """`marked` has the lines whose places are known already. NVRTC's watcher calls this too."""
    path = cache.save_source(source, is_generated=is_generated)
    lines = source.split("\n")
    # A program that numbers its own lines knows best.
    is_numbered = re.search(r"^\s*#\s*line\b", source, re.MULTILINE)
    known = {} if is_numbered else {**places(source), **(marked or {})}
    result: list[str] = []
    expected, in_comment = None, False
    for index, text in enumerate(lines):
        place = known.get(index, Place(path, index + 1))
        is_continued = bool(result) and result[-1].rstrip().endswith("\\")
        if expected is None or (place != expected and text.strip() and not (is_continued or in_comment)):
            result.append(cache.line_directive(*place))
            expected = place
        result.append(text)
        expected = expected._replace(line=expected.line + 1)
        for token in re.findall(r'"(?:\\.|[^"\\])*"|//|/\*|\*/', text):
            if token == "//" and not in_comment:
                break
            in_comment = token == "/*" or (in_comment and token != "*/")
    return "\n".join(result)
