"""Settings are read by their annotations, and refused with the key and the fix."""

import json
import unittest
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Literal

from reeve import SettingsError, parse_duration
from reeve.settings import read


@dataclass
class Limit:
    share: float = 1.0


@dataclass
class Settings:
    url: str
    count: int = 1
    every: timedelta | None = None
    mode: Literal["fast", "safe"] = "safe"
    limits: list[Limit] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.count < 1:
            raise SettingsError("count: it must be at least 1")


class SettingsTest(unittest.TestCase):
    def test_values_take_the_annotated_types(self) -> None:
        settings = read(Settings, {"url": "u", "every": "1h 30m", "limits": [{"share": 2}]})
        self.assertEqual(settings, Settings("u", every=timedelta(minutes=90), limits=[Limit(2.0)]))

    def test_a_refusal_names_the_key_and_the_fix(self) -> None:
        refusals: list[tuple[dict[str, object], str]] = [
            ({"cuont": 2}, "cuont: unknown key; did you mean `count`?"),
            ({"count": True}, "count: expected a whole number, found true"),
            ({"count": 0}, "count: it must be at least 1"),
            ({"every": 30}, 'every: the duration 30 has no unit: write "30s" or "30m"'),
            ({"mode": "x"}, 'mode: expected "fast" or "safe", found "x"'),
            ({"limits": [{}, {"share": "x"}]}, 'limits[1].share: expected a number, found "x"'),
        ]
        for given, message in refusals:
            with self.assertRaises(SettingsError) as caught:
                read(Settings, {"url": "u", **given})
            self.assertEqual(str(caught.exception), message)
        self.assertRaisesRegex(SettingsError, "url: this key is required", read, Settings, {})

    def test_durations_are_read_as_the_shared_examples_say(self) -> None:
        examples = json.loads((Path(__file__).parents[2] / "durations.json").read_bytes())
        for text, milliseconds in examples["accepted"].items():
            with self.subTest(text):
                self.assertEqual(parse_duration(text), timedelta(milliseconds=milliseconds))
        for message, texts in examples["refused"].items():
            for text in texts:
                with self.subTest(text):
                    self.assertRaisesRegex(ValueError, message, parse_duration, text)
