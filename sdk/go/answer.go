package reeve

import (
	"encoding/json"
	"time"
)

// Ordering is the proposal of self-update policies.
type Ordering struct {
	// Queue has the ids of the machines that are due, first to go first. One that is left out waits.
	Queue []string `json:"queue"`
	// OwnMachine is "hand-over", "wait" or "exempt".
	OwnMachine string `json:"own_machine,omitempty"`
	// Successor is the id of the host that should lead next.
	Successor string `json:"successor"`
}

// Expiry is the proposal of lifetime policies.
type Expiry struct {
	Overdue []string `json:"overdue"`
	// Rotate has the machines to replace now, as far as the group's budget allows.
	Rotate []string `json:"rotate"`
}

// Scaling is the proposal of autoscale policies.
type Scaling struct {
	Target int `json:"target"`
	// AtLeast is the largest size that a policy has said it needs.
	AtLeast  int      `json:"at_least"`
	Launch   []string `json:"launch"`
	Activate []string `json:"activate"`
	Park     []string `json:"park"`
	// Close names the machines whose nodes are to take no new work.
	Close     []string `json:"close"`
	Terminate []string `json:"terminate"`
	// Parking is nil, "drain", or {"label": {"key": …, "active": …, "parked": …}}.
	Parking     any           `json:"parking"`
	Claimed     []string      `json:"claimed"`
	Unplaceable []Unplaceable `json:"unplaceable"`
}

// Unplaceable is a pending task for which the group can do nothing.
type Unplaceable struct {
	Task   string `json:"task"`
	Reason string `json:"reason"`
}

// Effect is something for the host to do, such as {"drain": {}}. It runs at least once.
type Effect map[string]any

// Exec runs a program on the leader. It needs the operator's grant.
func Exec(command ...string) Effect { return Effect{"exec": map[string]any{"command": command}} }

// HTTP posts body as JSON, or makes a GET if body is nil. It needs the operator's grant.
func HTTP(url string, body any) Effect {
	return Effect{"http": map[string]any{"url": url, "json": body}}
}

// Label sets labels on the machine, and on its node.
func Label(set map[string]string) Effect { return Effect{"label": map[string]any{"set": set}} }

// Answer is the JSON object that the host gets.
type Answer map[string]any

// Keep leaves the proposal as it is.
func Keep() Answer { return Answer{"answer": "keep"} }

// Amend replaces the proposal.
func Amend[Proposal Ordering | Expiry | Scaling](proposal Proposal, why string) Answer {
	answer := Answer{"answer": "amend", "message": why}
	text, err := json.Marshal(proposal)
	must(err)
	must(json.Unmarshal(text, &answer))
	return answer
}

// Pending holds the decision. From Handle, it asks the host to run the effects in order and to call again.
func Pending(why string, effects ...Effect) Answer {
	answer := Answer{"answer": "pending", "message": why}
	if len(effects) > 0 {
		answer["effects"] = effects
	}
	return answer
}

// Done says that the handler has finished with this machine.
func Done() Answer { return Answer{"answer": "done"} }

// Failed halts the rollout, and the machine stays. From Arrive, it fails the launch.
func Failed(why string) Answer { return Answer{"answer": "failed", "message": why} }

// TakePart asks for a turn in the machine's chain.
func TakePart() Answer { return Answer{"answer": "take-part"} }

// Abstain says that the handler has nothing to do for this machine.
func Abstain() Answer { return Answer{"answer": "abstain"} }

// Claim says that the handler can apply these changed fields in place.
func Claim(fields ...string) Answer { return Answer{"answer": "claim", "claims": fields} }

// Defer says that the machine may not be disrupted now.
func Defer(why string) Answer { return Answer{"answer": "defer", "message": why} }

// Hold keeps a rollout at its canaries.
func Hold(why string) Answer { return Answer{"answer": "hold", "message": why} }

// Promote lets the rollout go on, if all other rollout policies agree.
func Promote(why string) Answer { return Answer{"answer": "promote", "message": why} }

// Abort undoes the rollout.
func Abort(why string) Answer { return Answer{"answer": "abort", "message": why} }

// Because gives the reason, which `reeve status` and `reeve explain` show.
func (a Answer) Because(why string) Answer { return a.with("message", why) }

// Remember has the host store a state, which comes back as Context.State. nil clears it.
func (a Answer) Remember(state any) Answer { return a.with("state", state) }

// WakeAfter asks to be called again after this long, unless it is 0.
func (a Answer) WakeAfter(span time.Duration) Answer {
	return a.with("wake_after", max(span.Milliseconds(), 0))
}

func (a Answer) with(key string, value any) Answer {
	a[key] = value
	return a
}
