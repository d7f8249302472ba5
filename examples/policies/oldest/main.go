// Rotates the oldest machine once it is older than the setting `seconds`, by default a day.
package main

import (
	"encoding/json"
	"os"
)

func main() {
	var question struct {
		Call     string
		Now      float64
		Settings map[string]float64
		Machines []map[string]any
	}
	question.Settings = map[string]float64{"seconds": 86400}
	answer := map[string]any{}
	if err := json.NewDecoder(os.Stdin).Decode(&question); err != nil {
		answer["error"] = err.Error()
	} else if question.Call == "describe" {
		answer["kinds"] = []string{"lifetime"}
	} else if question.Call == "expire" {
		answer = map[string]any{"answer": "keep", "wake_after": 1000}
	}
	before := question.Now - 1000*question.Settings["seconds"]
	for _, machine := range question.Machines {
		if launched := machine["launched_at"].(float64); launched < before {
			before, answer["answer"], answer["rotate"] = launched, "amend", []any{machine["id"]}
		}
	}
	json.NewEncoder(os.Stdout).Encode(answer)
}
