// Has the machines that are labelled as canaries go first.
package main

import reeve "policy/sdk/go"

type Settings struct {
	Label string `json:"label"`
}

func main() {
	reeve.Run(reeve.Policy[Settings]{
		Version:     "0.1.0",
		Description: "The POLICY_NAME policy",
		Defaults:    Settings{Label: "canary"},
		SelfUpdate:  decide,
	})
}

func decide(fleet *reeve.Fleet, settings Settings, proposal reeve.Ordering) reeve.Answer {
	isCanary := map[string]bool{}
	for _, machine := range fleet.Machines {
		isCanary[machine.ID] = machine.Labels[settings.Label] == "true" && !machine.Leader
	}
	var canaries, others []string
	for _, id := range proposal.Queue {
		if isCanary[id] {
			canaries = append(canaries, id)
		} else {
			others = append(others, id)
		}
	}
	if len(canaries) == 0 {
		return reeve.Keep()
	}
	proposal.Queue = append(canaries, others...)
	return reeve.Amend(proposal, "canaries go first")
}
