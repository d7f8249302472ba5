"""The component's exports. componentize-py finds these classes by the names of the interfaces."""

from __future__ import annotations

import importlib
import json
import os
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeVar

from componentize_py_types import Err
from wit_world.exports import policy as manifest

import reeve
from reeve import _plain, settings
from reeve.reply import Reply

from . import find_policy, lift, lower
from .preload import preload

if TYPE_CHECKING:
    from types import TracebackType

    from wit_world.exports import autoscale, lifetime, self_update, update
    from wit_world.imports import types

R = TypeVar("R", bound=Reply)

_before = set(sys.modules)
POLICY = find_policy()

preload(_before)

# Only the interfaces of the policy's own kinds have bindings.
if not TYPE_CHECKING:
    for _name in (kind.replace("-", "_") for kind in POLICY.kinds if kind not in _plain.KINDS):
        globals()[_name] = importlib.import_module(f"wit_world.exports.{_name}")


class _Call(AbstractContextManager[None]):
    """Around each call: flushes the log, and makes a trap of an exception."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, stack: TracebackType | None) -> None:
        sys.stdout.flush()
        if error is None:
            sys.stderr.flush()
            return
        while stack and stack.tb_next and stack.tb_frame.f_globals.get("__package__") == __package__:
            stack = stack.tb_next
        # The host makes a one-line message of standard error, so the traceback goes to the other stream.
        *above, last = traceback.format_exception(type(error), error, stack)
        # componentize-py mounts each folder of the import path under its number.
        print(re.sub(r'(?<=File ")/\d+/', "", "".join(above)), end="", flush=True)
        print(last, end="", file=sys.stderr, flush=True)
        # Left to the runtime, its own panic would bury the traceback.
        os.abort()


def _ask(name: str, expected: type[R], context: types.Context, snapshot: object, argument: object) -> R:
    function = POLICY.functions[name]
    reply = function(snapshot, settings.read(POLICY.settings, json.loads(context.settings)), argument)
    if not isinstance(reply, expected):
        raise TypeError(f"{function.__name__} must return a reeve.{expected.__name__}, not {reply!r}")
    return reply


def _answer(interface: Any, reply: reeve.Answer[Any], proposal: Callable[[Any], object]) -> Any:
    """Each interface has an `Answer` and verdicts of its own, all of the same form."""
    if reply.verdict == "amend":
        verdict = interface.Verdict_Amend(proposal(reply.proposal))
    else:
        verdict = interface.Verdict_Keep() if reply.verdict == "keep" else interface.Verdict_Pending()
    return interface.Answer(verdict, lower.notes(reply))


def _positions(name: str, machines: list[reeve.Machine], among: list[reeve.Machine]) -> list[int]:
    positions = {machine.id: position for position, machine in enumerate(among)}
    for machine in machines:
        if not isinstance(machine, reeve.Machine) or machine.id not in positions:
            raise TypeError(f"{name} must hold machines of the fleet, not {machine!r}")
    return [positions[machine.id] for machine in machines]


class Policy:
    def describe(self) -> manifest.Manifest:
        with _Call():
            return manifest.Manifest(
                version=POLICY.version,
                description=POLICY.description,
                priority=POLICY.priority,
                serial=POLICY.serial,
                timeout=lower.duration(POLICY.timeout),
                on_failure=lower.word(manifest.OnFailure, POLICY.on_failure),
                scope=lower.word(manifest.Scope, POLICY.scope),
                grants=lower.texts("grants", POLICY.grants),
                signals=lower.texts("signals", POLICY.signals),
                attributes=lower.pairs(POLICY.attributes),
            )

    def validate(self, text: str) -> None:
        with _Call():
            try:
                settings.read(POLICY.settings, json.loads(text))
                return
            except reeve.SettingsError as error:
                refusal = str(error)
        raise Err(refusal)


class Plain:
    def call(self, question: str) -> str:
        with _Call():
            return json.dumps(_plain.answer(POLICY, json.loads(question)), allow_nan=False, default=dict)


class Update:
    def assess(self, context: types.Context, record: update.Disruption, checkpoint: str) -> update.Assessment:
        with _Call():
            reply = reeve.Assessment.take_part()
            if "assess" in POLICY.functions:
                reply = _ask("assess", reeve.Assessment, context, lift.disruption(context, record), checkpoint)
            stances: dict[str, update.Stance] = {
                "abstain": update.Stance_Abstain(),
                "take-part": update.Stance_TakePart(),
                "claim": update.Stance_Claim(lower.texts("a claim", reply.fields)),
                "defer": update.Stance_Defer(),
            }
            return update.Assessment(stances[reply.stance], lower.notes(reply))

    def handle(
        self, context: types.Context, record: update.Disruption, results: list[update.EffectResult]
    ) -> update.Step:
        def effect(item: reeve.Effect) -> update.Effect:
            kind, details = item.request()
            return update.Effect(kind, json.dumps(details, allow_nan=False, default=dict), lower.duration(item.timeout))

        with _Call():
            reply = reeve.Step.done()
            if "update" in POLICY.functions:
                lifted = [lift.result(result) for result in results]
                reply = _ask("update", reeve.Step, context, lift.disruption(context, record), lifted)
            progress: dict[str, update.Progress] = {
                "done": update.Progress_Done(),
                "pending": update.Progress_Pending([effect(item) for item in reply.effects]),
                "failed": update.Progress_Failed(),
            }
            return update.Step(progress[reply.progress], lower.notes(reply))


class SelfUpdate:
    def order(self, context: types.Context, record: types.Fleet, given: self_update.Ordering) -> Any:
        def ordering(amended: reeve.Ordering) -> self_update.Ordering:
            own_machine = lower.word(self_update.OwnMachine, amended.own_machine)
            queue = _positions("queue", amended.queue, machines)
            return self_update.Ordering(queue, own_machine, amended.successor, lower.pairs(amended.attributes))

        with _Call():
            fleet = lift.fleet(context, record)
            # A copy, because the policy may sort the fleet's own list.
            machines = fleet.machines.copy()
            own_machine: Any = given.own_machine.name.lower().replace("_", "-")
            proposal = reeve.Ordering(
                queue=[machines[position] for position in given.queue],
                own_machine=own_machine,
                successor=given.successor,
                attributes=lift.pairs(given.attributes),
            )
            return _answer(self_update, _ask("self-update", reeve.Answer, context, fleet, proposal), ordering)


class Lifetime:
    def expire(self, context: types.Context, record: types.Fleet, given: lifetime.Expiry) -> Any:
        def expiry(amended: reeve.Expiry) -> lifetime.Expiry:
            overdue = _positions("overdue", amended.overdue, machines)
            return lifetime.Expiry(overdue, lower.texts("rotate", amended.rotate), lower.pairs(amended.attributes))

        with _Call():
            fleet = lift.fleet(context, record)
            machines = fleet.machines.copy()
            proposal = reeve.Expiry(
                overdue=[machines[position] for position in given.overdue],
                rotate=given.rotate,
                attributes=lift.pairs(given.attributes),
            )
            return _answer(lifetime, _ask("lifetime", reeve.Answer, context, fleet, proposal), expiry)


class Autoscale:
    def scale(self, context: types.Context, record: types.Fleet, given: autoscale.Scaling) -> Any:
        with _Call():
            proposal = reeve.Scaling(
                present=context.group.target,
                target=given.target,
                launch=given.launch,
                activate=given.activate,
                park=given.park,
                terminate=given.terminate,
                claimed=given.claimed,
                unplaceable=[reeve.Unplaceable(item.task, item.reason) for item in given.unplaceable],
                attributes=lift.pairs(given.attributes),
            )
            if isinstance(given.parking, autoscale.Parking_Label):
                proposal.parking = reeve.ParkByLabel(**vars(given.parking.value))
            elif given.parking is not None:
                proposal.parking = reeve.ParkByDrain()
            reply = _ask("autoscale", reeve.Answer, context, lift.fleet(context, record), proposal)
            return _answer(autoscale, reply, _scaling)


def _scaling(amended: reeve.Scaling) -> autoscale.Scaling:
    if type(amended.target) is not int or not 0 <= amended.target < 2**32:
        raise ValueError(f"target must be a whole number of machines, not {amended.target!r}")
    parking: autoscale.Parking | None = None
    if isinstance(amended.parking, reeve.ParkByLabel):
        parking = autoscale.Parking_Label(autoscale.ParkingLabel(**vars(amended.parking)))
    elif isinstance(amended.parking, reeve.ParkByDrain):
        parking = autoscale.Parking_Drain()
    elif amended.parking is not None:
        raise TypeError(f"parking must be a ParkByLabel or a ParkByDrain, not {amended.parking!r}")
    return autoscale.Scaling(
        target=amended.target,
        launch=lower.texts("launch", amended.launch),
        activate=lower.texts("activate", amended.activate),
        park=lower.texts("park", amended.park),
        terminate=lower.texts("terminate", amended.terminate),
        parking=parking,
        claimed=lower.texts("claimed", amended.claimed),
        unplaceable=[autoscale.Unplaceable(item.task, item.reason) for item in amended.unplaceable],
        attributes=lower.pairs(amended.attributes),
    )
