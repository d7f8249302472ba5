package reeve

import (
	"encoding/json"
	"time"
)

// Time is a moment, in milliseconds since 1970.
type Time int64

// UTC gives it as the standard library has it. For other zones, import "time/tzdata".
func (t Time) UTC() time.Time { return time.UnixMilli(int64(t)).UTC() }

// Context is what every function is told. docs/plain-policy.schema.json in Reeve describes each field.
type Context struct {
	Now Time `json:"now"`
	// State is what the policy last remembered, or `null`.
	State   json.RawMessage   `json:"state"`
	Group   Group             `json:"group"`
	Signals map[string]Signal `json:"signals"`
}

// Since gives the time from an earlier moment until the snapshot.
func (c *Context) Since(earlier Time) time.Duration {
	return time.Duration(max(c.Now-earlier, 0)) * time.Millisecond
}

// Group is a group, without its machines.
type Group struct {
	Name     string `json:"name"`
	Backend  string `json:"backend"`
	Revision string `json:"revision"`
	Target   int    `json:"target"`
	Min      int    `json:"min"`
	// Max is nil unless the group is autoscaled.
	Max      *int `json:"max"`
	Machines int  `json:"machines"`
	Ready    int  `json:"ready"`
}

// Signal is a number that the host fetches.
type Signal struct {
	// Value is nil until one has been read.
	Value *float64 `json:"value"`
	// Age is in milliseconds.
	Age   int64  `json:"age"`
	Error string `json:"error"`
}

// Fleet is what self-update, lifetime and autoscale policies are shown.
type Fleet struct {
	Context
	Machines     []Machine     `json:"machines"`
	MachineTypes []MachineType `json:"machine_types"`
	Hosts        []Host        `json:"hosts"`
	Swarm        *Swarm        `json:"swarm"`
}

// Machine is one machine of a fleet.
type Machine struct {
	ID         string `json:"id"`
	LaunchedAt Time   `json:"launched_at"`
	// State is "starting", "ready", "unready", "parked", "updating" or "terminating".
	State       string            `json:"state"`
	Revision    string            `json:"revision"`
	Member      string            `json:"member"`
	MachineType string            `json:"machine_type"`
	Reason      string            `json:"reason"`
	Outdated    bool              `json:"outdated"`
	Protected   bool              `json:"protected"`
	Leader      bool              `json:"leader"`
	Disrupted   bool              `json:"disrupted"`
	Unhealthy   bool              `json:"unhealthy"`
	Labels      map[string]string `json:"labels"`
	Node        *Node             `json:"node"`
}

// IsReady says whether the machine is ready or parked.
func (m *Machine) IsReady() bool { return m.State == "ready" || m.State == "parked" }

// MachineType is a kind of machine that the group can launch.
type MachineType struct {
	Name       string     `json:"name"`
	Capacity   *Resources `json:"capacity"`
	Platform   Platform   `json:"platform"`
	BackingOff bool       `json:"backing_off"`
}

// Host is a running Reeve daemon.
type Host struct {
	ID       string `json:"id"`
	Machine  string `json:"machine"`
	Leader   bool   `json:"leader"`
	Eligible bool   `json:"eligible"`
}

// Swarm is what a group sees of its Swarm.
type Swarm struct {
	// Stale means that nothing is known of nodes and tasks just now.
	Stale   bool              `json:"stale"`
	Role    string            `json:"role"`
	Labels  map[string]string `json:"labels"`
	Pending []Task            `json:"pending"`
	// GlobalServices changes whenever the global services take something else of a node.
	GlobalServices string `json:"global_services"`
}

// Node is a machine as a member of a Swarm.
type Node struct {
	ID           string            `json:"id"`
	Hostname     string            `json:"hostname"`
	Role         string            `json:"role"`
	Availability string            `json:"availability"`
	Platform     Platform          `json:"platform"`
	Capacity     Resources         `json:"capacity"`
	Labels       map[string]string `json:"labels"`
	EngineLabels map[string]string `json:"engine_labels"`
	Tasks        []Task            `json:"tasks"`
	// IdleSince is nil if the node has work, or if that is not known for sure.
	IdleSince *Time `json:"idle_since"`
	// Closed means that an autoscaler has closed it to new work.
	Closed bool `json:"closed"`
	// Due means that its machine waits only for its turn to be replaced, or for its work to end.
	Due bool `json:"due"`
}

// Task is a Swarm task that waits for a node, or is on one.
type Task struct {
	ID           string            `json:"id"`
	Service      string            `json:"service"`
	Global       bool              `json:"global"`
	Job          bool              `json:"job"`
	CreatedAt    Time              `json:"created_at"`
	Reservations Resources         `json:"reservations"`
	Constraints  []string          `json:"constraints"`
	Platforms    []Platform        `json:"platforms"`
	MaxPerNode   *int              `json:"max_per_node"`
	HostPorts    []string          `json:"host_ports"`
	Labels       map[string]string `json:"labels"`
	Message      string            `json:"message"`
}

// Resources are what a machine offers, or a task reserves.
type Resources struct {
	NanoCPUs uint64            `json:"nano_cpus"`
	Memory   uint64            `json:"memory"`
	Generic  map[string]uint64 `json:"generic"`
}

// Platform is an operating system and an architecture. An empty field means any.
type Platform struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
}

// Disruption is what an update handler is shown.
type Disruption struct {
	Context
	ID string `json:"disruption"`
	// Reason is "update", "expired", "scale-in", "unhealthy" or "manual".
	Reason    string   `json:"reason"`
	StartedAt Time     `json:"started_at"`
	Machine   Subject  `json:"machine"`
	Changes   []Change `json:"changes"`
	InPlace   bool     `json:"in_place"`
	Successor string   `json:"successor"`
	// Checkpoint is set for Assess: "start", "drain", "in-place" or "terminate".
	Checkpoint string `json:"checkpoint"`
	// Results is set for Handle, with one for each effect of its last answer.
	Results []Result `json:"results"`
}

// Subject is the machine that is being disrupted.
type Subject struct {
	ID          string            `json:"id"`
	BackendID   string            `json:"backend_id"`
	Member      string            `json:"member"`
	Revision    string            `json:"revision"`
	MachineType string            `json:"machine_type"`
	IP          string            `json:"ip"`
	Port        int               `json:"port"`
	LaunchedAt  Time              `json:"launched_at"`
	Ready       bool              `json:"ready"`
	Labels      map[string]string `json:"labels"`
	Node        *Node             `json:"node"`
}

// Change is a field of [machine] that differs from the group's revision.
type Change struct {
	Field  string `json:"field"`
	Before any    `json:"before"`
	After  any    `json:"after"`
}

// Result is what came of an effect.
type Result struct {
	Kind string `json:"kind"`
	// Error says why there is no output.
	Error string `json:"error"`
	// ExitCode is -1 unless a command ran to its end, so that a failure never reads as 0.
	ExitCode int               `json:"exit_code"`
	Stdout   string            `json:"stdout"`
	Stderr   string            `json:"stderr"`
	Status   int               `json:"status"`
	Headers  map[string]string `json:"headers"`
	Body     string            `json:"body"`
}

// UnmarshalJSON gives ExitCode its default.
func (r *Result) UnmarshalJSON(text []byte) error {
	type fields Result
	r.ExitCode = -1
	return json.Unmarshal(text, (*fields)(r))
}

// LifecycleEvent is one machine's arrival or departure.
type LifecycleEvent struct {
	Context
	// ID is the same in every call on every leader.
	ID string `json:"id"`
	// Reason says why a machine departs: that of its disruption, "lost", "destroyed" or "launch-failed".
	Reason    string  `json:"reason"`
	StartedAt Time    `json:"started_at"`
	Machine   Subject `json:"machine"`
	// Results has one for each effect of the last answer.
	Results []Result `json:"results"`
}

// Canaries is a rollout whose canaries are all verified.
type Canaries struct {
	Context
	// PreviousRevision is the one that an abort goes back to.
	PreviousRevision string `json:"previous_revision"`
	StartedAt        Time   `json:"started_at"`
	// Machines has the ids of those that have the new revision.
	Machines []string            `json:"canaries"`
	Sampling map[string]Sampling `json:"sampling"`
}

// Sampling says how a signal is measured, in milliseconds. Window is how far back its query looks.
type Sampling struct {
	Interval int64 `json:"interval"`
	Window   int64 `json:"window"`
}
