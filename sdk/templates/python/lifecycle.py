"""Labels each machine with its address before it serves, and says why it has left."""

from dataclasses import dataclass

from reeve import EffectError, EffectResult, Label, LifecycleEvent, Policy, Step


@dataclass
class Settings:
    label: str = "address"


policy = Policy(Settings, description="The POLICY_NAME policy")


@policy.arrive
def arrive(event: LifecycleEvent, settings: Settings, results: list[EffectResult]) -> Step:
    match results:
        case []:
            return Step.run(Label({settings.label: event.machine.ip or ""})).because("labelling")
        case [EffectError(message=message)]:
            return Step.failed(message)
        case _:
            return Step.done()


@policy.depart
def depart(event: LifecycleEvent, settings: Settings, results: list[EffectResult]) -> Step:
    return Step.done().because(f"{event.machine.id} has left: {event.reason}")
