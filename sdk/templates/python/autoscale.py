"""Keeps the target at or above `floor`."""

from dataclasses import dataclass

from reeve import Answer, Fleet, Policy, Scaling, SettingsError


@dataclass
class Settings:
    floor: int = 2

    def __post_init__(self) -> None:
        if self.floor < 0:
            raise SettingsError("floor: it cannot be negative")


policy = Policy(Settings, description="The POLICY_NAME policy")


@policy.autoscale
def decide(fleet: Fleet, settings: Settings, proposal: Scaling) -> Answer[Scaling]:
    if proposal.target >= settings.floor:
        return Answer.keep()
    raised = proposal.without_removals()
    raised.target = settings.floor
    return Answer.amend(raised, f"the floor is {settings.floor}")
