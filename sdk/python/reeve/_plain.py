"""The kinds that are asked in the JSON of plain policies. `docs/plain-policy.schema.json` describes it."""

import json
from datetime import datetime, timedelta
from typing import Any, TypeVar

from . import settings
from .effect import Effect, EffectError, EffectResult, ExecOutput, HttpOutput, Output
from .policy import Policy
from .reply import Reply, Ruling, Step
from .snapshot import Canaries, Group, Json, LifecycleEvent, Sampling, Signal, Subject
from .swarm import EPOCH, Node, Platform, Resources, Task

T = TypeVar("T")
R = TypeVar("R", bound=Reply)

KINDS = ("lifecycle", "rollout")
_MILLISECOND = timedelta(milliseconds=1)


def answer(policy: Policy[Any], question: Json) -> Json:
    call = question["call"]
    if call == "describe":
        return {"kinds": [kind for kind in policy.kinds if kind in KINDS]}
    if call == "judge":
        ruling = _ask(policy, question, Ruling, _canaries(question))
        return _reply(ruling.judgement, ruling)
    if call not in ("arrive", "depart"):
        return {}
    step = Step.done()
    if call in policy.functions:
        results = [_result(item) for item in question["results"]]
        step = _ask(policy, question, Step, _event(question), results)
    return _reply(step.progress, step) | {"effects": [_effect(item) for item in step.effects]}


def _ask(policy: Policy[Any], question: Json, expected: type[R], snapshot: object, *more: object) -> R:
    function = policy.functions[question["call"]]
    reply = function(snapshot, settings.read(policy.settings, question["settings"]), *more)
    if not isinstance(reply, expected):
        raise TypeError(f"{function.__name__} must return a reeve.{expected.__name__}, not {reply!r}")
    return reply


def _milliseconds(span: timedelta | None) -> int | None:
    """The host takes 0 for none, so a span that has passed is the shortest that there is."""
    return None if span is None else max(span // _MILLISECOND, 1)


def _reply(word: str, reply: Reply) -> dict[str, Json]:
    state = {} if reply.state is None else {"state": json.loads(reply.state)}
    return {"answer": word, "message": str(reply.message), "wake_after": _milliseconds(reply.wake), **state}


def _effect(effect: Effect) -> Json:
    kind, details = effect.request()
    return {kind: details, "timeout": _milliseconds(effect.timeout)}


def _time(milliseconds: int) -> datetime:
    return EPOCH + milliseconds * _MILLISECOND


def _copy(shape: type[T], record: Json, **converted: object) -> T:
    """A `shape` with the keys of `record` that it has too, but for those that are `converted`."""
    names = vars(shape)["__dataclass_fields__"]
    return shape(**{name: value for name, value in record.items() if name in names} | converted)


def _context(question: Json) -> dict[str, Any]:
    signals = question["signals"].items()
    return {
        "now": _time(question["now"]),
        "group": _copy(Group, question["group"]),
        "signals": {name: _copy(Signal, it, age=it["age"] * _MILLISECOND) for name, it in signals},
        "state": question["state"],
        "started_at": _time(question["started_at"]),
    }


def _canaries(question: Json) -> Canaries:
    sampling = {
        name: Sampling(interval=it["interval"] * _MILLISECOND, window=it["window"] * _MILLISECOND)
        for name, it in question["sampling"].items()
    }
    previous = question["previous_revision"]
    return Canaries(**_context(question), previous_revision=previous, machines=question["canaries"], sampling=sampling)


def _event(question: Json) -> LifecycleEvent:
    record = question["machine"]
    node = record["node"] and _node(record["node"])
    machine = _copy(Subject, record, launched_at=_time(record["launched_at"]), node=node)
    return LifecycleEvent(**_context(question), id=question["id"], reason=question["reason"], machine=machine)


def _node(record: Json) -> Node:
    return _copy(
        Node,
        record,
        platform=_copy(Platform, record["platform"]),
        capacity=_copy(Resources, record["capacity"]),
        tasks=[_task(task) for task in record["tasks"]],
        idle_since=None if record["idle_since"] is None else _time(record["idle_since"]),
    )


def _task(record: Json) -> Task:
    return _copy(
        Task,
        record,
        is_global=record["global"],
        created_at=_time(record["created_at"]),
        reservations=_copy(Resources, record["reservations"]),
        platforms=[_copy(Platform, platform) for platform in record["platforms"]],
    )


def _result(record: Json) -> EffectResult:
    kind = record.pop("kind")
    if "error" in record:
        return EffectError(kind, record["error"])
    if kind == "exec":
        return _copy(ExecOutput, record)
    return _copy(HttpOutput, record) if kind == "http" else Output(kind, record)
