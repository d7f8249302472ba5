// Keeps the target at or above `floor`.
package main

import (
	"errors"
	"fmt"

	reeve "policy/sdk/go"
)

type Settings struct {
	Floor int `json:"floor"`
}

func main() {
	reeve.Run(reeve.Policy[Settings]{
		Version:     "0.1.0",
		Description: "The POLICY_NAME policy",
		Defaults:    Settings{Floor: 2},
		Validate:    validate,
		Autoscale:   decide,
	})
}

func validate(settings Settings) error {
	if settings.Floor < 0 {
		return errors.New("floor: it cannot be negative")
	}
	return nil
}

func decide(_ *reeve.Fleet, settings Settings, proposal reeve.Scaling) reeve.Answer {
	if proposal.Target >= settings.Floor {
		return reeve.Keep()
	}
	proposal.Target, proposal.Terminate = settings.Floor, nil
	return reeve.Amend(proposal, fmt.Sprintf("the floor is %d", settings.Floor))
}
