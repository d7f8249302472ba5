"""Reads settings into a dataclass, by its annotations."""

import difflib
import json
from dataclasses import MISSING, fields, is_dataclass
from datetime import timedelta
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from ._duration import parse_duration as parse_duration
from .snapshot import Json

S = TypeVar("S")

_SCALARS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


class SettingsError(ValueError):
    """Refuses settings. The operator reads the message, so it should name the key and the fix."""


def read(shape: type[S], value: Json) -> S:
    """Makes a `shape` of a JSON object. Raises `SettingsError`."""
    return cast("S", _convert(shape, value, ""))


@cache
def annotations(shape: type) -> dict[str, Any]:
    """The types of a dataclass's fields. Cached, so that the build pays for them and no call does."""
    return get_type_hints(shape)


def _convert(shape: Any, value: Json, key: str) -> object:
    origin, arguments = get_origin(shape) or shape, get_args(shape)
    if shape is Any:
        return value
    if origin in (Union, UnionType):
        return _either(arguments, value, key)
    if origin is Literal:
        _expect(value in arguments, " or ".join(map(json.dumps, arguments)), value, key)
        return value
    if origin is list:
        _expect(isinstance(value, list), "a list", value, key)
        item_shape = arguments[0] if arguments else Any
        return [_convert(item_shape, item, f"{key}[{index}]") for index, item in enumerate(value)]
    if origin is dict:
        _expect(isinstance(value, dict), "a table", value, key)
        item_shape = arguments[1] if arguments else Any
        return {name: _convert(item_shape, item, _join(key, name)) for name, item in value.items()}
    if shape is timedelta:
        try:
            return parse_duration(str(value))
        except ValueError as error:
            raise SettingsError(f"{key}: {error}") from None
    if shape in _SCALARS:
        _expect(type(value) is shape or (shape is float and type(value) is int), _SCALARS[shape], value, key)
        return shape(value)
    if isinstance(shape, type) and is_dataclass(shape):
        return _record(shape, value, key)
    raise TypeError(f"the setting {key} cannot have the type {shape}")


def _either(shapes: tuple[Any, ...], value: Json, key: str) -> object:
    if value is None and NoneType in shapes:
        return None
    *others, last = (shape for shape in shapes if shape is not NoneType)
    for shape in others:
        try:
            return _convert(shape, value, key)
        except SettingsError:
            continue
    return _convert(last, value, key)


def _record(shape: type, value: Json, key: str) -> object:
    _expect(isinstance(value, dict), "a table", value, key)
    known = {item.name: item for item in fields(shape) if item.init}
    for name in value:
        if name not in known:
            raise SettingsError(f"{_join(key, name)}: unknown key; {_advice(name, list(known))}")
    for name, item in known.items():
        if name not in value and item.default is MISSING and item.default_factory is MISSING:
            raise SettingsError(f"{_join(key, name)}: this key is required")
    given = {name: _convert(annotations(shape)[name], item, _join(key, name)) for name, item in value.items()}
    try:
        return shape(**given)
    except ValueError as error:
        raise SettingsError(f"{key}: {error}" if key else str(error)) from None


def _advice(name: str, known: list[str]) -> str:
    if close := difflib.get_close_matches(name, known, n=1):
        return f"did you mean `{close[0]}`?"
    return f"use one of {', '.join(known)}" if known else "remove it"


def _expect(holds: bool, expected: str, value: Json, key: str) -> None:
    if not holds:
        raise SettingsError(f"{key}: expected {expected}, found {json.dumps(value)}")


def _join(parent: str, name: str) -> str:
    return f"{parent}.{name}" if parent else name
