"""From the generated types to the SDK's."""

from __future__ import annotations

import json
from datetime import datetime, timedelta
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar

from componentize_py_types import Err
from wit_world.imports import types

import reeve
from reeve.swarm import EPOCH

if TYPE_CHECKING:
    from collections.abc import Mapping

    from wit_world.exports import update

T = TypeVar("T")

_TRAITS = {str(trait.name).lower(): trait.value for trait in types.Traits}


def pairs(items: list[types.Pair]) -> dict[str, str]:
    return {pair.key: pair.value for pair in items}


def _time(milliseconds: int) -> datetime:
    return EPOCH + timedelta(milliseconds=milliseconds)


def _json(text: str | None) -> reeve.Json:
    return None if text is None else json.loads(text)


def _context(context: types.Context) -> dict[str, Any]:
    return {
        "now": _time(context.now),
        "group": _copy(reeve.Group, context.group),
        "signals": {
            signal.name: reeve.Signal(value=signal.value, age=timedelta(milliseconds=signal.age), error=signal.error)
            for signal in context.signals
        },
        "state": _json(context.state),
        "context_attributes": pairs(context.attributes),
    }


def _copy(shape: type[T], record: object, **converted: object) -> T:
    """A `shape` with the fields of `record` that it has too, but for those that are `converted`."""
    names = vars(shape)["__dataclass_fields__"]
    same = {name: value for name, value in vars(record).items() if name in names}
    for name in same.keys() & {"labels", "engine_labels", "attributes"}:
        same[name] = pairs(same[name])
    return shape(**same | converted)


def _resources(record: types.Resources) -> reeve.Resources:
    return _copy(reeve.Resources, record, generic={item.kind: item.count for item in record.generic})


def _task(record: types.Task) -> reeve.Task:
    return _copy(
        reeve.Task,
        record,
        is_global=record.global_,
        created_at=_time(record.created_at),
        reservations=_resources(record.reservations),
        platforms=[_copy(reeve.Platform, platform) for platform in record.platforms],
    )


def _node(record: types.Node) -> reeve.Node:
    return _copy(
        reeve.Node,
        record,
        platform=_copy(reeve.Platform, record.platform),
        capacity=_resources(record.capacity),
        tasks=[_task(task) for task in record.tasks],
        idle_since=None if record.idle_since is None else _time(record.idle_since),
    )


def _machine_type(record: types.MachineType) -> reeve.MachineType:
    return _copy(
        reeve.MachineType,
        record,
        capacity=record.capacity and _resources(record.capacity),
        platform=_copy(reeve.Platform, record.platform),
        backing_off=not record.available,
    )


def _machines(record: types.Fleet, now: int) -> list[reeve.Machine]:
    shared: dict[tuple[int, int], Mapping[str, str]] = {}

    def table(span: types.Span) -> Mapping[str, str]:
        """Read-only, because machines with equal labels get the same one."""
        key = (span.start, span.end)
        if key not in shared:
            indexes = record.pair_indexes[span.start : span.end]
            shared[key] = MappingProxyType(pairs([record.pairs[index] for index in indexes]))
        return shared[key]

    def lift(machine: types.Machine) -> reeve.Machine:
        traits = machine.traits.value
        return reeve.Machine(
            id=record.ids[machine.id.start : machine.id.end],
            launched_at=_time(machine.launched_at),
            age=timedelta(milliseconds=max(now - machine.launched_at, 0)),
            state=record.words[machine.state],
            revision=record.words[machine.revision],
            member=record.words[machine.member] or None,
            machine_type=record.words[machine.machine_type] or None,
            reason=record.words[machine.reason] or None,
            outdated=bool(traits & _TRAITS["outdated"]),
            protected=bool(traits & _TRAITS["protected"]),
            leader=bool(traits & _TRAITS["leader"]),
            disrupted=bool(traits & _TRAITS["disrupted"]),
            unhealthy=bool(traits & _TRAITS["unhealthy"]),
            node=None if machine.node is None else _node(record.nodes[machine.node]),
            labels=table(machine.labels),
            attributes=table(machine.attributes),
        )

    return [lift(machine) for machine in record.machines]


def fleet(context: types.Context, record: types.Fleet) -> reeve.Fleet:
    machines = _machines(record, context.now)
    swarm = record.swarm
    return reeve.Fleet(
        **_context(context),
        machines=machines,
        machine_types=[_machine_type(item) for item in record.machine_types],
        hosts=[
            _copy(reeve.Host, host, machine=None if host.machine is None else machines[host.machine])
            for host in record.hosts
        ],
        swarm=_copy(reeve.Swarm, swarm, pending=[_task(task) for task in swarm.pending]) if swarm else None,
        attributes=pairs(record.attributes),
    )


def disruption(context: types.Context, record: update.Disruption) -> reeve.Disruption:
    machine = record.machine
    return _copy(
        reeve.Disruption,
        record,
        **_context(context),
        started_at=_time(record.started_at),
        machine=_copy(
            reeve.Subject, machine, launched_at=_time(machine.launched_at), node=machine.node and _node(machine.node)
        ),
        changes=[
            reeve.Change(field=change.field, before=_json(change.before), after=_json(change.after))
            for change in record.changes
        ],
    )


def result(record: update.EffectResult) -> reeve.EffectResult:
    if isinstance(record.outcome, Err):
        return reeve.EffectError(record.kind, record.outcome.value)
    output = json.loads(record.outcome.value)
    if record.kind == "exec":
        return reeve.ExecOutput(output["exit_code"], output["stdout"], output["stderr"])
    if record.kind == "http":
        return reeve.HttpOutput(output["status"], output["headers"], output["body"])
    return reeve.Output(record.kind, output)
