"""Write Reeve policies in Python.

A policy is a `Policy` named `policy` in `policy.py`, and a function for each thing that it decides:

    policy = reeve.Policy(Settings, description="Never shrinks")

    @policy.autoscale
    def decide(fleet: Fleet, settings: Settings, proposal: Scaling) -> Answer[Scaling]:
        return Answer.amend(proposal.without_removals(), "no") if proposal.shrinks else Answer.keep()

All of this is plain Python that also runs natively. Only `_component` sees the generated bindings.
"""

from .effect import (
    Cordon,
    Drain,
    Effect,
    EffectError,
    EffectResult,
    Exec,
    ExecOutput,
    Http,
    HttpOutput,
    Label,
    OtherEffect,
    Output,
)
from .policy import NoSettings, Policy
from .proposal import Expiry, Ordering, ParkByDrain, ParkByLabel, Scaling, Unplaceable
from .reply import Answer, Assessment, Ruling, Step
from .settings import SettingsError, parse_duration
from .snapshot import (
    Canaries,
    Change,
    Context,
    Disruption,
    Fleet,
    Group,
    Host,
    Json,
    LifecycleEvent,
    Machine,
    MachineType,
    Sampling,
    Signal,
    Subject,
)
from .swarm import Node, Platform, Resources, Swarm, Task

__all__ = [
    "Answer",
    "Assessment",
    "Canaries",
    "Change",
    "Context",
    "Cordon",
    "Disruption",
    "Drain",
    "Effect",
    "EffectError",
    "EffectResult",
    "Exec",
    "ExecOutput",
    "Expiry",
    "Fleet",
    "Group",
    "Host",
    "Http",
    "HttpOutput",
    "Json",
    "Label",
    "LifecycleEvent",
    "Machine",
    "MachineType",
    "NoSettings",
    "Node",
    "Ordering",
    "OtherEffect",
    "Output",
    "ParkByDrain",
    "ParkByLabel",
    "Platform",
    "Policy",
    "Resources",
    "Ruling",
    "Sampling",
    "Scaling",
    "SettingsError",
    "Signal",
    "Step",
    "Subject",
    "Swarm",
    "Task",
    "Unplaceable",
    "parse_duration",
]
