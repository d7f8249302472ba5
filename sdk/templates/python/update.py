"""Labels each machine with the reason for which it is leaving."""

from dataclasses import dataclass

from reeve import Disruption, EffectError, EffectResult, Label, Policy, Step


@dataclass
class Settings:
    label: str = "leaving"


policy = Policy(Settings, description="The POLICY_NAME policy")


@policy.handle
def handle(disruption: Disruption, settings: Settings, results: list[EffectResult]) -> Step:
    match results:
        case []:
            return Step.run(Label({settings.label: disruption.reason})).because("labelling")
        case [EffectError(message=message)]:
            return Step.failed(message)
        case _:
            return Step.done()
