"""Promotes a canary whose signal `errors` is low, and undoes one whose signal is high."""

from dataclasses import dataclass

from reeve import Canaries, Policy, Ruling


@dataclass
class Settings:
    max: float = 0.01


policy = Policy(Settings, description="The POLICY_NAME policy", scope="named", signals=["errors"])


@policy.judge
def judge(canaries: Canaries, settings: Settings) -> Ruling:
    errors = canaries.signals["errors"]
    if errors.value is None or errors.error:
        return Ruling.hold("the errors are not known")
    return Ruling.abort("too many errors") if errors.value > settings.max else Ruling.promote("few errors")
