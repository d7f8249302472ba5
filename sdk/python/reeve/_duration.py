"""Reads durations, by the grammar that the host and every SDK share."""

import re
from datetime import timedelta
from fractions import Fraction

# Parts are added in nanoseconds, and only their sum is rounded down to milliseconds.
_MILLISECOND = 1_000_000
_SECOND = 1000 * _MILLISECOND
_MINUTE = 60 * _SECOND
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR
_MAX_MILLISECONDS = 100 * 365 * _DAY // _MILLISECOND
# Months and years have no fixed length, so only zero of them is accepted.
_VARIABLE = 0

_UNIT_NAMES = {
    "ns nsec nsecs nano nanos nanosecond nanoseconds": 1,
    "us usec usecs µs µsec µsecs micro micros microsecond microseconds": 1000,
    "ms msec msecs milli millis millisecond milliseconds": _MILLISECOND,
    "s sec secs second seconds": _SECOND,
    "m min mins minute minutes": _MINUTE,
    "h hr hrs hour hours": _HOUR,
    "d day days": _DAY,
    "w wk wks week weeks": 7 * _DAY,
    "mo mos month months y yr yrs year years": _VARIABLE,
}
_UNITS = {name: size for names, size in _UNIT_NAMES.items() for name in names.split()}
_ISO_DATE_UNITS = {"y": _VARIABLE, "m": _VARIABLE, "w": 7 * _DAY, "d": _DAY}

_SPACE = re.compile(r"[\t-\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]")
# A comma is a decimal mark, unless it could group thousands.
_NUMBER = r"(?![1-9][0-9]{0,2},[0-9]{3}(?![0-9]))(?:[0-9]+(?:,[0-9]+|\.[0-9]*)?|\.[0-9]+)"
_BARE_NUMBER = re.compile(_NUMBER)
_PART = re.compile(rf"({_NUMBER}) *([a-zµ]+)(?:,? *(?=[0-9.])|$)")
_CLOCK = re.compile(rf"([0-9]+):([0-9]+):({_NUMBER})")
_ISO = re.compile(rf"[Pp](?=.)((?:{_NUMBER}[YMWDymwd])*)(?:[Tt]((?:{_NUMBER}[HMShms])+))?")
_ISO_PART = re.compile(rf"({_NUMBER})([a-z])")


def parse_duration(text: str) -> timedelta:
    """Reads a duration such as `500ms`, `90s`, `1h30m` or `7d`. Raises `ValueError`."""
    text = _SPACE.sub(" ", text).strip(" ")
    unsigned = text.removeprefix("+")
    if _BARE_NUMBER.fullmatch(unsigned):
        if _number(unsigned):
            raise ValueError(f'the duration {text} has no unit: write "{text}s" or "{text}m"')
        return timedelta(0)
    parts = [(_number(digits), size) for digits, size in _iso_parts(unsigned) or _parts(unsigned)]
    milliseconds = sum(int(count * size) for count, size in parts) // _MILLISECOND
    if not parts or any(count and size == _VARIABLE for count, size in parts) or milliseconds > _MAX_MILLISECONDS:
        raise ValueError(f'"{text}" is not a duration such as "500ms", "90s", "1h30m" or "7d"')
    return timedelta(milliseconds=milliseconds)


def _number(digits: str) -> Fraction:
    return Fraction(digits.replace(",", "."))


def _parts(text: str) -> list[tuple[str, int]]:
    """Each number with the length of its unit, or nothing if the text is malformed."""
    parts: list[tuple[str, int]] = []
    at = 0
    while (part := _PART.match(text, at)) and part[2] in _UNITS:
        parts.append((part[1], _UNITS[part[2]]))
        at = part.end()
    if clock := _CLOCK.fullmatch(text, at):
        return [*parts, (clock[1], _HOUR), (clock[2], _MINUTE), (clock[3], _SECOND)]
    return parts if at == len(text) else []


def _iso_parts(text: str) -> list[tuple[str, int]]:
    """The same for an ISO 8601 duration."""
    if not (iso := _ISO.fullmatch(text)):
        return []
    halves = zip(iso.groups(""), (_ISO_DATE_UNITS, _UNITS), strict=True)
    return [(digits, units[unit]) for half, units in halves for digits, unit in _ISO_PART.findall(half.lower())]
