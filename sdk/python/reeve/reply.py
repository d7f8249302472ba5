"""What a policy answers."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, Generic, Literal, Self, TypeVar

from .effect import Effect
from .snapshot import Json

P = TypeVar("P")


@dataclass(frozen=True, kw_only=True)
class Reply:
    """What every answer carries beside its verdict."""

    message: str = ""
    state: str | None = None
    """The state to store, as JSON text. `None` keeps the present one."""
    wake: timedelta | None = None
    attributes: dict[str, str] = field(default_factory=dict)

    def because(self, message: str) -> Self:
        """Gives the reason, which `reeve status` and `reeve explain` show."""
        return replace(self, message=message)

    def wake_after(self, wait: timedelta | None) -> Self:
        """Asks to be called again after `wait`. Of several such requests, the soonest counts."""
        return replace(self, wake=min((span for span in (self.wake, wait) if span is not None), default=None))

    def remember(self, state: Json) -> Self:
        """Has the host store `state` for later calls. `None` clears it."""
        return replace(self, state=json.dumps(state, allow_nan=False))


@dataclass(frozen=True)
class Answer(Reply, Generic[P]):
    """The answer of a self-update, lifetime or autoscale policy."""

    verdict: Literal["keep", "amend", "pending"]
    proposal: P | None = None

    @staticmethod
    def keep() -> "Answer[Any]":
        """Leaves the proposal as it was given, even if the function has changed its copy."""
        return Answer("keep")

    @staticmethod
    def amend(proposal: P, why: str) -> "Answer[P]":
        """Replaces the proposal."""
        return Answer("amend", proposal, message=why)

    @staticmethod
    def pending(why: str) -> "Answer[Any]":
        """Holds the decision for now."""
        return Answer("pending", message=why)


@dataclass(frozen=True)
class Assessment(Reply):
    """A handler's part in a disruption. Its state is not stored."""

    stance: Literal["abstain", "take-part", "claim", "defer"]
    fields: tuple[str, ...] = ()

    @classmethod
    def abstain(cls) -> Self:
        """Stays out of this disruption."""
        return cls("abstain")

    @classmethod
    def take_part(cls) -> Self:
        """Asks for a turn in the chain."""
        return cls("take-part")

    @classmethod
    def claim(cls, fields: Iterable[str]) -> Self:
        """Offers to apply these changed fields in place."""
        return cls("claim", (fields,) if isinstance(fields, str) else tuple(fields))

    @classmethod
    def defer(cls, why: str) -> Self:
        """Puts the disruption off. Repair of an unhealthy machine cannot be put off."""
        return cls("defer", message=why)


@dataclass(frozen=True)
class Step(Reply):
    """How far a handler has got."""

    progress: Literal["done", "pending", "failed"]
    effects: tuple[Effect, ...] = ()

    @classmethod
    def done(cls) -> Self:
        """Has finished with this machine."""
        return cls("done")

    @classmethod
    def run(cls, *effects: Effect) -> Self:
        """Runs effects in order. The next call gets their results; an error skips those after it."""
        return cls("pending", effects)

    @classmethod
    def wait(cls, wait: timedelta, why: str) -> Self:
        """Waits. The next call comes after `wait`, and gets no results."""
        return cls("pending", message=why, wake=wait)

    @classmethod
    def failed(cls, why: str) -> Self:
        """Halts the rollout, and the machine stays. In an arrival, it fails the launch."""
        return cls("failed", message=why)


@dataclass(frozen=True)
class Ruling(Reply):
    """What a rollout policy makes of the canaries."""

    judgement: Literal["hold", "promote", "abort"]

    @classmethod
    def hold(cls, why: str) -> Self:
        """Keeps the rollout at its canaries."""
        return cls("hold", message=why)

    @classmethod
    def promote(cls, why: str) -> Self:
        """Lets the rollout go on, if all other rollout policies agree."""
        return cls("promote", message=why)

    @classmethod
    def abort(cls, why: str) -> Self:
        """Undoes the rollout."""
        return cls("abort", message=why)
