// Promotes a canary whose signal `errors` is low, and undoes one whose signal is high.
package main

import reeve "policy/sdk/go"

type Settings struct {
	Max float64 `json:"max"`
}

func main() {
	reeve.Run(reeve.Policy[Settings]{
		Version:     "0.1.0",
		Description: "The POLICY_NAME policy",
		Scope:       "named",
		Signals:     []string{"errors"},
		Defaults:    Settings{Max: 0.01},
		Judge:       judge,
	})
}

func judge(canaries *reeve.Canaries, settings Settings) reeve.Answer {
	errors := canaries.Signals["errors"]
	if errors.Value == nil || errors.Error != "" {
		return reeve.Hold("the errors are not known")
	}
	if *errors.Value > settings.Max {
		return reeve.Abort("too many errors")
	}
	return reeve.Promote("few errors")
}
