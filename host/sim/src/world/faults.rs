//! What can go wrong with a call.

use std::time::Duration;

/// The calls that hosts make to the world.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Call {
    Campaign,
    Renew,
    Resign,
    /// Registering, and asking for the leader or the hosts.
    Presence,
    ReadStore,
    WriteStore,
    /// Validating a spec, asking for its offer, and reading a log.
    Describe,
    Create,
    Start,
    List,
    Inspect,
    Terminate,
    Mark,
    ViewSwarm,
    /// Asking for an invitation, or for the host's own node.
    AskSwarm,
    UpdateNode,
    RemoveNode,
    Effect,
    /// Posting a notice, which needs the lease, but touches no machine.
    Notify,
    Signal,
    /// Asking another host for a policy's module.
    CopyModule,
}

impl Call {
    pub const COORDINATOR: &[Self] =
        &[Self::Campaign, Self::Renew, Self::Resign, Self::Presence, Self::ReadStore, Self::WriteStore];
    pub const BACKEND: &[Self] =
        &[Self::Describe, Self::Create, Self::Start, Self::List, Self::Inspect, Self::Terminate, Self::Mark];
    pub const SWARM: &[Self] = &[Self::ViewSwarm, Self::AskSwarm, Self::UpdateNode, Self::RemoveNode];

    /// Whether it acts on a machine or a node, which no epoch can fence.
    pub fn acts(self) -> bool {
        use Call::*;
        matches!(self, Create | Start | Terminate | Mark | UpdateNode | RemoveNode | Effect)
    }

    pub fn changes_something(self) -> bool {
        self.acts() || matches!(self, Self::WriteStore | Self::Notify)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The call has no effect, and the caller gets no reply.
    LostRequest,
    /// The call has its effect, and the caller gets no reply.
    LostReply,
    SlowRequest(Duration),
    SlowReply(Duration),
    /// The call fails at once with an unknown outcome, and the call has its effect this much later.
    LateEffect(Duration),
    /// The call has its effect, and the caller crashes before the reply.
    Crash,
    /// The call has its effect, and the caller freezes for this long before the reply.
    Freeze(Duration),
    /// A launch is refused, or a command exits with 1.
    Refusal,
    /// A listing of machines shows what the one before it showed.
    Stale,
    /// A listing of machines lacks about half of them, and does not say so. A signal is too low, and says so.
    Partial,
    /// A listing of machines, or of a Swarm's tasks, is empty and does not say why. A signal reads 0.
    Empty,
}

struct ArmedFault {
    calls: &'static [Call],
    fault: Fault,
    chance: f64,
    remaining: u64,
}

/// The faults that are armed. A call meets one at most.
#[derive(Default)]
pub struct Faults(Vec<ArmedFault>);

impl Faults {
    /// Each of these calls meets the fault with this probability.
    pub fn sometimes(&mut self, calls: &'static [Call], fault: Fault, chance: f64) {
        self.0.push(ArmedFault { calls, fault, chance, remaining: u64::MAX });
    }

    /// The next `count` of these calls meet the fault.
    pub fn next(&mut self, count: u64, calls: &'static [Call], fault: Fault) {
        self.0.push(ArmedFault { calls, fault, chance: 1.0, remaining: count });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn holds(&self, fault: Fault) -> bool {
        self.0.iter().any(|armed| armed.fault == fault)
    }

    pub(super) fn draw(&mut self, call: Call, random: &mut fastrand::Rng) -> Option<Fault> {
        let armed =
            self.0.iter_mut().find(|armed| armed.calls.contains(&call) && random.f64() < armed.chance)?;
        armed.remaining = armed.remaining.saturating_sub(1);
        let fault = armed.fault;
        self.0.retain(|armed| armed.remaining > 0);
        Some(fault)
    }
}
