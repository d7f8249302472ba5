"""A policy: its manifest, its settings and the functions that decide."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, is_dataclass
from datetime import timedelta
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from .effect import EffectResult
from .proposal import Expiry, Ordering, Scaling
from .reply import Answer, Assessment, Ruling, Step
from .settings import annotations
from .snapshot import Canaries, Disruption, Fleet, LifecycleEvent

S = TypeVar("S")
P = TypeVar("P")
F = TypeVar("F", bound=Callable[..., Any])

Assess: TypeAlias = Callable[[Disruption, S, str], Assessment]
Handle: TypeAlias = Callable[[Disruption, S, list[EffectResult]], Step]
Decide: TypeAlias = Callable[[Fleet, S, P], Answer[P]]
Hook: TypeAlias = Callable[[LifecycleEvent, S, list[EffectResult]], Step]
Judge: TypeAlias = Callable[[Canaries, S], Ruling]

_KIND_OF_FUNCTION = {"assess": "update", "arrive": "lifecycle", "depart": "lifecycle", "judge": "rollout"}


@dataclass
class NoSettings:
    """The settings of a policy that has none. Any key is refused."""


@dataclass
class Policy(Generic[S]):
    """A policy's defaults, which a sidecar file can override. `wit/policy.wit` documents each.

    `settings` is a dataclass. To refuse values, raise `SettingsError` in its `__post_init__`.
    """

    settings: type[S]
    _: KW_ONLY
    version: str = "0.1.0"
    description: str = ""
    priority: int = 0
    serial: bool = False
    timeout: timedelta | None = None
    on_failure: Literal["block", "ignore"] = "block"
    scope: Literal["all", "named"] = "all"
    grants: Sequence[Literal["exec", "http"]] = ()
    signals: Sequence[str] = ()
    attributes: dict[str, str] = field(default_factory=dict)
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if not is_dataclass(self.settings):
            raise TypeError("a policy's settings must be a dataclass, such as reeve.NoSettings")
        annotations(self.settings)

    def assess(self, function: Assess[S]) -> Assess[S]:
        """Says what part an update handler has. Without this it takes part in every disruption."""
        return self._register("assess", function)

    def handle(self, function: Handle[S]) -> Handle[S]:
        """Takes an update handler's turn. It gets one result for each effect of its last answer."""
        return self._register("update", function)

    def self_update(self, function: Decide[S, Ordering]) -> Decide[S, Ordering]:
        """Decides the order of disruptions, and what becomes of the leader's own machine."""
        return self._register("self-update", function)

    def lifetime(self, function: Decide[S, Expiry]) -> Decide[S, Expiry]:
        """Decides which machines have lived long enough."""
        return self._register("lifetime", function)

    def autoscale(self, function: Decide[S, Scaling]) -> Decide[S, Scaling]:
        """Decides how many machines a group has, of which type, and which are parked."""
        return self._register("autoscale", function)

    def arrive(self, function: Hook[S]) -> Hook[S]:
        """Acts when a machine is ready, before it serves."""
        return self._register("arrive", function)

    def depart(self, function: Hook[S]) -> Hook[S]:
        """Acts for each machine whose arrival began, before it is stopped or after it is lost."""
        return self._register("depart", function)

    def judge(self, function: Judge[S]) -> Judge[S]:
        """Decides whether a rollout goes on past its canaries."""
        return self._register("judge", function)

    @property
    def kinds(self) -> list[str]:
        """The kinds for which it has functions."""
        return sorted({_KIND_OF_FUNCTION.get(name, name) for name in self.functions})

    def _register(self, name: str, function: F) -> F:
        if name in self.functions:
            raise TypeError(f"{function.__name__} would replace the policy's {name} function")
        self.functions[name] = function
        return function
