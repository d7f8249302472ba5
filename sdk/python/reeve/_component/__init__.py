"""Joins `policy.py` to the bindings that componentize-py generates. `reeve policy build` uses it.

The build runs `__main__` natively to learn the policy's kinds, then componentizes `exports`.
"""

import importlib
from typing import Any

from ..policy import Policy


def find_policy() -> Policy[Any]:
    """Imports the user's module."""
    policy = getattr(importlib.import_module("policy"), "policy", None)
    if not isinstance(policy, Policy):
        raise SystemExit("policy.py must define `policy = reeve.Policy(...)`")
    return policy
