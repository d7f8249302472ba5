// Labels each machine with the reason for which it is leaving.
package main

import reeve "policy/sdk/go"

type Settings struct {
	Label string `json:"label"`
}

func main() {
	reeve.Run(reeve.Policy[Settings]{
		Version:     "0.1.0",
		Description: "The POLICY_NAME policy",
		Defaults:    Settings{Label: "leaving"},
		Handle:      handle,
	})
}

func handle(disruption *reeve.Disruption, settings Settings) reeve.Answer {
	if len(disruption.Results) == 0 {
		return reeve.Pending("labelling", reeve.Label(map[string]string{settings.Label: disruption.Reason}))
	}
	if result := disruption.Results[0]; result.Error != "" {
		return reeve.Failed(result.Error)
	}
	return reeve.Done()
}
