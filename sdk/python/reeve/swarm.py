"""A Swarm as policies see it. `wit/types.wit` documents each field."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(slots=True, kw_only=True)
class Resources:
    """What a machine offers, or what a task reserves. `memory` is in bytes."""

    nano_cpus: int = 0
    memory: int = 0
    generic: dict[str, int] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class Platform:
    """An operating system and an architecture. An empty field means any, or unknown."""

    os: str = ""
    architecture: str = ""


@dataclass(slots=True, kw_only=True)
class Task:
    """A task that is waiting for a node, or is on one."""

    id: str = ""
    service: str = ""
    is_global: bool = False
    created_at: datetime = EPOCH
    reservations: Resources = field(default_factory=Resources)
    constraints: list[str] = field(default_factory=list)
    platforms: list[Platform] = field(default_factory=list)
    max_per_node: int | None = None
    host_ports: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    message: str = ""
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class Node:
    """A machine as a member of a Swarm. `idle_since` is the sure sign that it has no work."""

    id: str = ""
    hostname: str = ""
    role: str = "worker"
    availability: str = "active"
    platform: Platform = field(default_factory=Platform)
    capacity: Resources = field(default_factory=Resources)
    labels: dict[str, str] = field(default_factory=dict)
    engine_labels: dict[str, str] = field(default_factory=dict)
    tasks: list[Task] = field(default_factory=list)
    idle_since: datetime | None = None
    attributes: dict[str, str] = field(default_factory=dict)

    @property
    def work(self) -> list[Task]:
        """Its tasks, but for those of global services."""
        return [task for task in self.tasks if not task.is_global]


@dataclass(slots=True, kw_only=True)
class Swarm:
    """What a group sees of its Swarm. Unless it is `fresh`, nothing is known of nodes and tasks."""

    fresh: bool = True
    role: str = "worker"
    labels: dict[str, str] = field(default_factory=dict)
    pending: list[Task] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)
