"""Prints the policy's kinds, a line each."""

import sys
from contextlib import redirect_stdout

from . import find_policy

with redirect_stdout(sys.stderr):
    kinds = find_policy().kinds
print(*kinds, sep="\n")
