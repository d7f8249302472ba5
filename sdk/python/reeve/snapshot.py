"""What a policy is shown. `wit/types.wit` and `wit/update.wit` document each field.

Every field has a default, so a native test names only what matters to it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, TypeAlias

from .swarm import EPOCH, Node, Platform, Resources, Swarm

Json: TypeAlias = Any
"""What `json.loads` gives and `json.dumps` takes."""


@dataclass(slots=True, kw_only=True)
class Group:
    """A group, without its machines. `machines` and `ready` are counts."""

    name: str = ""
    backend: str = ""
    revision: str = ""
    target: int = 0
    min: int = 0
    max: int | None = None
    machines: int = 0
    ready: int = 0
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class Signal:
    """A number that the host fetches for policies. `age` is the time since it was read."""

    value: float | None = None
    age: timedelta = timedelta(0)
    error: str | None = None


@dataclass(kw_only=True)
class Context:
    """What every call is told. `state` is what the policy last asked to have remembered."""

    now: datetime = EPOCH
    group: Group = field(default_factory=Group)
    signals: dict[str, Signal] = field(default_factory=dict)
    state: Json = None
    context_attributes: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True, eq=False)
class Machine:
    """One machine of a `Fleet`. `reason` says why it is due or being disrupted, if it is."""

    id: str = ""
    launched_at: datetime = EPOCH
    age: timedelta = timedelta(0)
    state: str = "ready"
    revision: str = ""
    member: str | None = None
    machine_type: str | None = None
    reason: str | None = None
    outdated: bool = False
    protected: bool = False
    leader: bool = False
    disrupted: bool = False
    unhealthy: bool = False
    node: Node | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    attributes: Mapping[str, str] = field(default_factory=dict)

    @property
    def ready(self) -> bool:
        """Whether it is ready. A parked machine is."""
        return self.state in ("ready", "parked")


@dataclass(slots=True, kw_only=True)
class MachineType:
    """A kind of machine that the group can launch."""

    name: str = "default"
    capacity: Resources | None = None
    platform: Platform = field(default_factory=Platform)
    backing_off: bool = False
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class Host:
    """A running Reeve daemon. `machine` is the one it runs on, if that is in this group."""

    id: str = ""
    machine: Machine | None = None
    leader: bool = False
    eligible: bool = False
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass(kw_only=True)
class Fleet(Context):
    """A group's machines, in the order in which it acquired them."""

    machines: list[Machine] = field(default_factory=list)
    machine_types: list[MachineType] = field(default_factory=list)
    hosts: list[Host] = field(default_factory=list)
    swarm: Swarm | None = None
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class Subject:
    """The machine that is disrupted, arrives or departs."""

    id: str = ""
    backend_id: str | None = None
    member: str | None = None
    revision: str = ""
    machine_type: str | None = None
    ip: str | None = None
    port: int | None = None
    launched_at: datetime = EPOCH
    ready: bool = True
    labels: dict[str, str] = field(default_factory=dict)
    node: Node | None = None
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class Change:
    """A field of `[machine]`, such as `env.RELEASE`, that differs between a machine and its group."""

    field: str
    before: Json = None
    after: Json = None


@dataclass(kw_only=True)
class Disruption(Context):
    """One machine's passage through the handlers."""

    id: str = ""
    reason: str = "update"
    started_at: datetime = EPOCH
    machine: Subject = field(default_factory=Subject)
    changes: list[Change] = field(default_factory=list)
    in_place: bool = False
    successor: str | None = None
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass(kw_only=True)
class LifecycleEvent(Context):
    """One machine's arrival or departure. Only a departure has a `reason`."""

    id: str = ""
    reason: str | None = None
    started_at: datetime = EPOCH
    machine: Subject = field(default_factory=Subject)


@dataclass(slots=True, kw_only=True)
class Sampling:
    """How a signal is measured. `window` is how far back its query looks."""

    interval: timedelta = timedelta(0)
    window: timedelta = timedelta(0)


@dataclass(kw_only=True)
class Canaries(Context):
    """A rollout whose canaries are all verified. `machines` has their ids."""

    previous_revision: str = ""
    started_at: datetime = EPOCH
    machines: list[str] = field(default_factory=list)
    sampling: dict[str, Sampling] = field(default_factory=dict)
