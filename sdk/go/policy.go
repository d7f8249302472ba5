// Package reeve is a thin layer over the JSON of Reeve's plain policies. It uses only the standard library.
//
// A policy's main function calls Run, which reads one question and writes one answer. Standard output
// is that answer, so log with the log package or to standard error.
package reeve

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// Policy has a function for each thing that it decides. A sidecar can override its defaults.
type Policy[Settings any] struct {
	Version     string `json:"version"`
	Description string `json:"description"`
	// Priority is 100 for the built-in policies. Higher goes first.
	Priority int  `json:"priority"`
	Serial   bool `json:"serial"`
	// Timeout is the processor time of one call, in milliseconds.
	Timeout int `json:"timeout"`
	// OnFailure is "block" or "ignore", and Scope is "all" or "named".
	OnFailure string `json:"on_failure,omitempty"`
	Scope     string `json:"scope,omitempty"`
	// Grants has "exec" and "http", if the policy uses those effects.
	Grants []string `json:"grants"`
	// Signals are those that a group must define for it.
	Signals []string `json:"signals"`

	// Defaults are the settings where the operator gives none. Unknown keys are refused.
	Defaults Settings             `json:"-"`
	Validate func(Settings) error `json:"-"`

	// Without Assess, a handler takes part in every disruption.
	Assess     func(*Disruption, Settings) Answer      `json:"-"`
	Handle     func(*Disruption, Settings) Answer      `json:"-"`
	SelfUpdate func(*Fleet, Settings, Ordering) Answer `json:"-"`
	Lifetime   func(*Fleet, Settings, Expiry) Answer   `json:"-"`
	Autoscale  func(*Fleet, Settings, Scaling) Answer  `json:"-"`

	// Arrive and Depart answer as Handle does. The one that is left out is done at once.
	Arrive func(*LifecycleEvent, Settings) Answer `json:"-"`
	Depart func(*LifecycleEvent, Settings) Answer `json:"-"`
	Judge  func(*Canaries, Settings) Answer       `json:"-"`
}

// question has the keys of every call. The call's own are read into one of the embedded types.
type question struct {
	Call     string          `json:"call"`
	Settings json.RawMessage `json:"settings"`
	Proposal json.RawMessage `json:"proposal"`
	Fleet
}

// Run answers the host's question.
func Run[Settings any](policy Policy[Settings]) {
	text, err := io.ReadAll(os.Stdin)
	must(err)
	must(json.NewEncoder(os.Stdout).Encode(policy.answer(text)))
}

func (p Policy[Settings]) answer(text []byte) any {
	asked := read[question](text)
	if asked.Call == "describe" {
		return p.describe()
	}
	settings, err := p.settings(asked.Settings)
	if asked.Call == "validate" && err != nil {
		return Answer{"error": err.Error()}
	}
	must(err)
	switch {
	case asked.Call == "validate":
		return Answer{}
	case asked.Call == "assess" && p.Assess == nil:
		return TakePart()
	case asked.Call == "assess":
		return p.Assess(read[Disruption](text), settings)
	case asked.Call == "handle" && p.Handle == nil, asked.Call == "arrive" && p.Arrive == nil, asked.Call == "depart" && p.Depart == nil:
		return Done()
	case asked.Call == "handle":
		return p.Handle(read[Disruption](text), settings)
	case asked.Call == "arrive":
		return p.Arrive(read[LifecycleEvent](text), settings)
	case asked.Call == "depart":
		return p.Depart(read[LifecycleEvent](text), settings)
	case asked.Call == "judge":
		return p.Judge(read[Canaries](text), settings)
	case asked.Call == "order":
		return p.SelfUpdate(&asked.Fleet, settings, *read[Ordering](asked.Proposal))
	case asked.Call == "expire":
		return p.Lifetime(&asked.Fleet, settings, *read[Expiry](asked.Proposal))
	case asked.Call == "scale":
		return p.Autoscale(&asked.Fleet, settings, *read[Scaling](asked.Proposal))
	}
	panic("unknown call " + asked.Call)
}

func (p Policy[Settings]) describe() any {
	kinds := []string{}
	for kind, isDefined := range map[string]bool{
		"update":      p.Assess != nil || p.Handle != nil,
		"self-update": p.SelfUpdate != nil,
		"lifetime":    p.Lifetime != nil,
		"autoscale":   p.Autoscale != nil,
		"lifecycle":   p.Arrive != nil || p.Depart != nil,
		"rollout":     p.Judge != nil,
	} {
		if isDefined {
			kinds = append(kinds, kind)
		}
	}
	return struct {
		Policy[Settings]
		Kinds []string `json:"kinds"`
	}{p, kinds}
}

// settings reads key by key, so that an error can name its key. The host then shows the line.
func (p Policy[Settings]) settings(text []byte) (Settings, error) {
	settings := p.Defaults
	for key, value := range *read[map[string]json.RawMessage](text) {
		one, err := json.Marshal(map[string]json.RawMessage{key: value})
		must(err)
		decoder := json.NewDecoder(bytes.NewReader(one))
		decoder.DisallowUnknownFields()
		var mistyped *json.UnmarshalTypeError
		if err := decoder.Decode(&settings); errors.As(err, &mistyped) {
			return settings, fmt.Errorf("%s: expected %s, found %s", key, mistyped.Type, mistyped.Value)
		} else if err != nil {
			return settings, fmt.Errorf("%s: %s", key, strings.TrimPrefix(err.Error(), "json: "))
		}
	}
	if p.Validate != nil {
		return settings, p.Validate(settings)
	}
	return settings, nil
}

func read[T any](text []byte) *T {
	value := new(T)
	must(json.Unmarshal(text, value))
	return value
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
