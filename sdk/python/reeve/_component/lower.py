"""From the SDK's types to the generated ones that all kinds share."""

from collections.abc import Mapping
from datetime import timedelta
from enum import Enum
from typing import TypeVar

from wit_world.imports import types

from reeve.reply import Reply

E = TypeVar("E", bound=Enum)


def pairs(table: Mapping[str, str]) -> list[types.Pair]:
    return [types.Pair(key, value) for key, value in table.items()]


def duration(span: timedelta | None) -> int | None:
    """A span that has already passed is zero."""
    return None if span is None else max(span // timedelta(milliseconds=1), 0)


def word(words: type[E], text: str) -> E:
    known = {name.lower().replace("_", "-"): member for name, member in words.__members__.items()}
    if text not in known:
        raise ValueError(f"{text!r} is not one of {', '.join(known)}")
    return known[text]


def texts(name: str, items: object) -> list[str]:
    """The bindings would trap on a wrong type without saying which field has it."""
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        raise TypeError(f"{name} must be a list of strings, not {items!r}")
    return list(items)


def notes(reply: Reply) -> types.Notes:
    return types.Notes(str(reply.message), reply.state, duration(reply.wake), pairs(reply.attributes))
