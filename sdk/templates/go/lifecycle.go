// Labels each machine with its address before it serves, and says why it has left.
package main

import reeve "policy/sdk/go"

type Settings struct {
	Label string `json:"label"`
}

func main() {
	reeve.Run(reeve.Policy[Settings]{
		Version:     "0.1.0",
		Description: "The POLICY_NAME policy",
		Defaults:    Settings{Label: "address"},
		Arrive:      arrive,
		Depart:      depart,
	})
}

func arrive(event *reeve.LifecycleEvent, settings Settings) reeve.Answer {
	if len(event.Results) == 0 {
		return reeve.Pending("labelling", reeve.Label(map[string]string{settings.Label: event.Machine.IP}))
	}
	if result := event.Results[0]; result.Error != "" {
		return reeve.Failed(result.Error)
	}
	return reeve.Done()
}

func depart(event *reeve.LifecycleEvent, _ Settings) reeve.Answer {
	return reeve.Done().Because(event.Machine.ID + " has left: " + event.Reason)
}
