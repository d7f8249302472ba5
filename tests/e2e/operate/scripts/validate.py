"""Reads [ROOT, [[SCHEMA, VALUE], ...]] as JSON, and prints a list of faults for each value."""

import json
import sys

from jsonschema import Draft202012Validator as Validator

root, cases = json.load(sys.stdin)
Validator.check_schema(root)
whole = Validator(root)
faults = [
    [f"{error.json_path}: {error.message}" for error in whole.evolve(schema=schema).iter_errors(value)]
    for schema, value in cases
]
json.dump(faults, sys.stdout)
