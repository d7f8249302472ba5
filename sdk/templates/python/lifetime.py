"""Replaces machines that are older than `max_age`, one at a time."""

from dataclasses import dataclass
from datetime import timedelta

from reeve import Answer, Expiry, Fleet, Policy


@dataclass
class Settings:
    max_age: timedelta = timedelta(days=30)


policy = Policy(Settings, description="The POLICY_NAME policy")


@policy.lifetime
def decide(fleet: Fleet, settings: Settings, proposal: Expiry) -> Answer[Expiry]:
    overdue = [machine for machine in fleet.machines if machine.age >= settings.max_age]
    left = [settings.max_age - machine.age for machine in fleet.machines if machine.age < settings.max_age]
    next_expiry = min(left, default=None)
    if not overdue:
        return Answer.keep().wake_after(next_expiry)
    proposal.overdue += overdue
    free = [machine for machine in overdue if not machine.protected]
    if free and all(machine.ready and not machine.disrupted for machine in fleet.machines):
        proposal.rotate.append(max(free, key=lambda machine: machine.age).id)
    return Answer.amend(proposal, f"{len(overdue)} overdue").wake_after(next_expiry)
