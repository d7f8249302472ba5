"""Imports now, while the component is built, what would otherwise be imported during a call.

A call can open no file, so it can only use modules that are already in the interpreter's snapshot.
"""

import ast
import contextlib
import importlib
import linecache
import sys
from collections.abc import Iterator

_CODECS = (
    "ascii cp1252 idna latin_1 punycode raw_unicode_escape unicode_escape utf_8_sig "
    "utf_16 utf_16_be utf_16_le utf_32 utf_32_be utf_32_le"
)

# What the standard library imports at first use, by a module of it that does so.
_LAZY = {
    "builtins": "_pylong copyreg unicodedata warnings _suggestions _strptime",
    "codecs": " ".join(f"encodings.{name}" for name in _CODECS.split()),
    "collections": "copy heapq",
    "traceback": "ast",
    "urllib.parse": "ipaddress",
    "statistics": "decimal fractions",
    "uuid": "hashlib random",
}


def preload(before: set[str]) -> None:
    """`before` names the modules that were loaded before the policy was."""
    seen = set(before)
    while new := sys.modules.keys() - seen:
        seen |= new
        for name in new:
            file = getattr(sys.modules[name], "__file__", None)
            if file and file.endswith(".py") and not file.startswith(sys.prefix + "/lib"):
                lines = linecache.getlines(file)
                # For tracebacks.
                linecache.cache[file] = (0, None, lines, file)
                for imported in _imports_in_functions("".join(lines)):
                    _import(imported, sys.modules[name].__package__)
    for user, names in _LAZY.items():
        for name in names.split() if user in sys.modules else []:
            _import(name, None)


def _imports_in_functions(source: str) -> Iterator[str]:
    functions = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef))
    for node in (node for function in functions for node in ast.walk(function)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield module
            yield from (f"{module}.{alias.name}" if node.module else module + alias.name for alias in node.names)


def _import(name: str, package: str | None) -> None:
    # A function may well import what is missing or broken here, and handle that, or never run.
    with contextlib.suppress(Exception):
        importlib.import_module(name, package)
