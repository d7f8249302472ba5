// A self-update policy that puts a member at the end of the queue while the signal of its name is 1.
package main

import (
	"encoding/json"
	"log"
	"os"
	"slices"
)

type question struct {
	Call     string
	Signals  map[string]struct{ Value float64 }
	Machines []struct{ ID, Member string }
	Proposal struct{ Queue []string }
}

func order(asked question) map[string]any {
	queue := asked.Proposal.Queue
	for _, machine := range asked.Machines {
		if place := slices.Index(queue, machine.ID); place >= 0 && asked.Signals[machine.Member].Value == 1 {
			queue = append(slices.Delete(queue, place, place+1), machine.ID)
			return map[string]any{"answer": "amend", "queue": queue, "message": machine.Member + " leads, and goes last"}
		}
	}
	return map[string]any{"answer": "keep"}
}

func main() {
	var asked question
	if err := json.NewDecoder(os.Stdin).Decode(&asked); err != nil {
		log.Fatal(err)
	}
	answer := map[string]any{}
	switch asked.Call {
	case "describe":
		answer["kinds"] = []string{"self-update"}
	case "order":
		answer = order(asked)
	}
	json.NewEncoder(os.Stdout).Encode(answer)
}
