// Rotates the oldest machine once it is a day old. It needs no SDK:
//
//	GOOS=wasip1 GOARCH=wasm go build -o oldest.wasm main.go
package main

import (
	"encoding/json"
	"os"
)

func main() {
	var question struct {
		Call     string
		Now      int64
		Settings struct{ Seconds int64 }
		Machines []struct {
			ID         string
			LaunchedAt int64 `json:"launched_at"`
		}
	}
	question.Settings.Seconds = 24 * 60 * 60
	answer := map[string]any{}
	if err := json.NewDecoder(os.Stdin).Decode(&question); err != nil {
		answer["error"] = err.Error()
	} else if question.Call == "describe" {
		answer["kinds"] = []string{"lifetime"}
	} else if question.Call == "expire" {
		answer = map[string]any{"answer": "keep", "wake_after": 1000}
		before := question.Now - 1000*question.Settings.Seconds
		for _, machine := range question.Machines {
			if machine.LaunchedAt < before {
				before, answer["answer"], answer["rotate"] = machine.LaunchedAt, "amend", []string{machine.ID}
			}
		}
	}
	json.NewEncoder(os.Stdout).Encode(answer)
}
