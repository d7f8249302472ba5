package tests

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	reeve "policy/sdk/go"
)

func TestTheSharedExamplesOfDurations(t *testing.T) {
	var examples struct {
		Accepted map[string]int64
		Refused  map[string][]string
	}
	text, err := os.ReadFile("../../durations.json")
	if err != nil || json.Unmarshal(text, &examples) != nil || len(examples.Accepted) == 0 || len(examples.Refused) == 0 {
		t.Fatal("cannot read the examples", err)
	}
	for text, expected := range examples.Accepted {
		if span, err := reeve.ParseDuration(text); err != nil || span.Milliseconds() != expected {
			t.Errorf("%q gives %v, %v", text, span, err)
		}
	}
	for words, texts := range examples.Refused {
		for _, text := range texts {
			if span, err := reeve.ParseDuration(text); err == nil || !strings.Contains(err.Error(), words) {
				t.Errorf("%q gives %v, %v", text, span, err)
			}
		}
	}
}
