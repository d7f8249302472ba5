"""Has the machines that are labelled as canaries go first."""

from dataclasses import dataclass

from reeve import Answer, Fleet, Machine, Ordering, Policy


@dataclass
class Settings:
    label: str = "canary"


policy = Policy(Settings, description="The POLICY_NAME policy")


@policy.self_update
def decide(fleet: Fleet, settings: Settings, proposal: Ordering) -> Answer[Ordering]:
    def is_canary(machine: Machine) -> bool:
        return machine.labels.get(settings.label) == "true" and not machine.leader

    if not any(is_canary(machine) for machine in proposal.queue):
        return Answer.keep()
    proposal.queue.sort(key=is_canary, reverse=True)
    return Answer.amend(proposal, "canaries go first")
