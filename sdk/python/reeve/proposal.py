"""The proposals that pass from policy to policy. Change one in place and amend with it."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from .snapshot import Machine


@dataclass(kw_only=True)
class Ordering:
    """The order of disruptions. A machine that is left out of `queue` waits."""

    queue: list[Machine] = field(default_factory=list)
    own_machine: Literal["hand-over", "wait", "exempt"] = "hand-over"
    successor: str | None = None
    """The id of the host that should lead next."""
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass(kw_only=True)
class Expiry:
    """All machines that are `overdue`, and the ids of those to `rotate` now."""

    overdue: list[Machine] = field(default_factory=list)
    rotate: list[str] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass
class ParkByLabel:
    """Keeps work off an idle node by a label that workloads are constrained on."""

    key: str
    active: str
    parked: str


@dataclass
class ParkByDrain:
    """Keeps work off an idle node by draining it."""


@dataclass
class Unplaceable:
    """A pending task for which the group can do nothing."""

    task: str
    reason: str


@dataclass(kw_only=True)
class Scaling:
    """A change of capacity. `launch` holds type names, `claimed` task ids, the rest machine ids."""

    present: int = 0
    """The group's target before any policy was asked."""
    target: int = 0
    launch: list[str] = field(default_factory=list)
    activate: list[str] = field(default_factory=list)
    park: list[str] = field(default_factory=list)
    terminate: list[str] = field(default_factory=list)
    parking: ParkByLabel | ParkByDrain | None = None
    claimed: list[str] = field(default_factory=list)
    unplaceable: list[Unplaceable] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)

    @property
    def shrinks(self) -> bool:
        """Whether it lowers the target or terminates a machine. Parking is not shrinking."""
        return self.target < self.present or bool(self.terminate)

    @property
    def grows(self) -> bool:
        """Whether it raises the target or launches a machine."""
        return self.target > self.present or bool(self.launch)

    def without_removals(self) -> Self:
        """The same, but every machine stays. Launches go ahead."""
        return replace(self, target=max(self.target + len(self.terminate), self.present), terminate=[])
