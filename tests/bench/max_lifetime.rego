# The decision of the built-in max-lifetime policy: which machines are overdue, and which one goes now.
# Each of its two walks looks at one field of each machine. Of nine forms, this one allocates least.
package lifetime

overdue := [input.machines[index] |
	cutoff := input.now - input.max_age
	input.machines[index].launched_at <= cutoff
]

steady if {
	count(input.machines) == input.target
	{state | state := input.machines[_].state} == {"ready"}
}

default rotate := []

rotate := [min({[machine.launched_at, machine.id] | some machine in overdue; not machine.protected})[1]] if steady

decision := {"overdue": [machine.id | some machine in overdue], "rotate": rotate}
