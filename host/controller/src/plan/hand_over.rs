//! Handing the lead to another host, so that the leader's own machine can go.

use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::ids::HostId;
use reeve_model::policy::Ordering;
use reeve_model::ports::coordinator::HostRecord;

use super::io::Action;
use super::notes::MachineWait;
use super::pass::Pass;
use super::policies::host_snapshots;
use crate::guard;
use crate::state::{Disruption, Entry, Slot};

/// How long the status shows a hand-over before it happens. The leader's machine may be stopped at once
/// after it, and a command that waits knows of no host but those that a status has listed.
const NOTICE: Duration = Duration::from_millis(250);

/// The host that the policies name, if it can lead, else any that can.
pub fn eligible_host(pass: &Pass, ordering: Option<&Ordering>) -> Option<HostId> {
    let named = ordering.and_then(|ordering| ordering.successor.as_ref());
    let eligible = host_snapshots(pass).into_iter().filter(|host| host.eligible);
    eligible.map(|host| host.id).min_by_key(|id| Some(id) != named)
}

/// The host to lead in place of the one on this machine. Failing all else, one whose machine is
/// being disrupted will do, if that disruption may be waiting for this one. That can only be so
/// in one direction, as long as the hosts agree on which machines are healthy.
fn next_leader(pass: &Pass, slot: Slot, ordering: Option<&Ordering>) -> Option<HostId> {
    let own = &pass.group[slot];
    let is_free = |machine: &Entry| machine.disruption().is_some_and(Disruption::free);
    let may_stand_in = |it: &Entry| {
        let may_wait = !own.is_live() || own.observed.unhealthy || (is_free(it) && !is_free(own));
        may_wait && it.is_live() && it.is_in_service() && !it.observed.own
    };
    let stands_in = |host: &&HostRecord| {
        host.can_lead() && pass.group.machines.values().any(|it| may_stand_in(it) && guard::runs_on(host, it))
    };
    eligible_host(pass, ordering)
        .or_else(|| pass.cluster.hosts.iter().find(stands_in).map(|host| host.id.clone()))
}

/// Whether the leader runs on this machine, and no host can take over.
pub fn is_stranded(pass: &Pass, slot: Slot) -> bool {
    pass.group[slot].observed.own && next_leader(pass, slot, None).is_none()
}

pub fn hand_over(pass: &mut Pass, slot: Slot, ordering: Option<&Ordering>) {
    let Some(host) = next_leader(pass, slot, ordering) else { return block_on_next_leader(pass, slot) };
    let wait = MachineWait::HandingOver(host.clone());
    if pass.update_message("hand-over", host.as_str()) {
        pass.event(EventKind::Leader, Some(slot), wait.to_string());
    }
    pass.wait_on(slot, wait);
    let now = pass.now.moment;
    let chosen_at = *pass.group.memory_mut().next_leaders.entry(host.clone()).or_insert(now);
    if pass.poll_timer(chosen_at + NOTICE) {
        pass.out.actions.push(Action::HandOver(host));
    }
}

pub fn block_on_next_leader(pass: &mut Pass, slot: Slot) {
    pass.block_on(slot, MachineWait::NoNextLeader);
    pass.record_refusal(Some(slot), format!("not disrupted: {}", MachineWait::NoNextLeader));
}
