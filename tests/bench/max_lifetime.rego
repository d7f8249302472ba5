# The decision of the built-in max-lifetime policy: which machines are overdue, and which one goes now.
# It looks at one field of each machine in each of its two walks, and the second stops at the first doubt.
package lifetime

overdue := [input.machines[index] |
	cutoff := input.now - input.max_age
	input.machines[index].launched_at <= cutoff
]

unsteady if count(input.machines) != input.target

unsteady if input.machines[_].state != "ready"

default rotate := []

rotate := [min({[machine.launched_at, machine.id] | some machine in overdue; not machine.protected})[1]] if not unsteady

decision := {"overdue": [machine.id | some machine in overdue], "rotate": rotate}
