// Replaces machines that are older than `max_age`, one at a time.
package main

import (
	"fmt"
	"time"

	reeve "policy/sdk/go"
)

type Settings struct {
	MaxAge reeve.Duration `json:"max_age"`
}

func main() {
	reeve.Run(reeve.Policy[Settings]{
		Version:     "0.1.0",
		Description: "The POLICY_NAME policy",
		Defaults:    Settings{MaxAge: reeve.Duration{Duration: 30 * reeve.Day}},
		Lifetime:    decide,
	})
}

func decide(fleet *reeve.Fleet, settings Settings, proposal reeve.Expiry) reeve.Answer {
	var oldest *reeve.Machine
	var nextExpiry time.Duration
	overdue, steady := 0, true
	for index, machine := range fleet.Machines {
		steady = steady && machine.IsReady() && !machine.Disrupted
		if left := settings.MaxAge.Duration - fleet.Since(machine.LaunchedAt); left > 0 {
			if nextExpiry == 0 || left < nextExpiry {
				nextExpiry = left
			}
			continue
		}
		overdue++
		proposal.Overdue = append(proposal.Overdue, machine.ID)
		if !machine.Protected && (oldest == nil || machine.LaunchedAt < oldest.LaunchedAt) {
			oldest = &fleet.Machines[index]
		}
	}
	if overdue == 0 {
		return reeve.Keep().WakeAfter(nextExpiry)
	}
	if oldest != nil && steady {
		proposal.Rotate = append(proposal.Rotate, oldest.ID)
	}
	return reeve.Amend(proposal, fmt.Sprintf("%d overdue", overdue)).WakeAfter(nextExpiry)
}
