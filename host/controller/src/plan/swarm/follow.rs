//! Finding each machine's node in a reading of the Swarm, and what the node says of the machine.

use std::collections::BTreeSet;

use reeve_model::event::EventKind;
use reeve_model::ids::NodeId;
use reeve_model::ports::backend::{InstanceState, Marks};
use reeve_model::ports::swarm::{Availability, Node, NodeState, Voter};
use reeve_model::spec::Role;

use super::spec::has_parked_label;
use crate::guard::{self, Guard};
use crate::plan::notes::Warning;
use crate::plan::pass::Pass;
use crate::state::{Editor, Entry, NodeRecord, Readiness, Slot, Stage, Step, withdrawn};

pub fn follow(pass: &mut Pass) {
    let (nodes, now) = (pass.group.nodes(), pass.now);
    if nodes.reading.is_some() {
        pass.group.memory_mut().swarm_unreadable = None;
    } else {
        pass.group.memory_mut().swarm_unreadable.get_or_insert(now.moment);
        pass.out.wants_reading = true;
        if let Some(Err(error)) = &pass.cluster.swarm {
            pass.notes.warn(Warning::SwarmUnreadable(error.clone()));
        }
    }
    guard::retire_former(&mut pass.group);
    let mut claimed: BTreeSet<_> =
        pass.group.machines.values().filter_map(|it| Some(it.node()?.id().clone())).collect();
    // One that is recorded as only created may have started, if the reply was lost.
    for slot in pass.group.machines.select(|machine| machine.stage() != Stage::Launching) {
        let is_new = |node: &&Node| pass.group[slot].node().is_none_or(|it| *it.id() != node.id);
        if let Some(node) =
            find_node(&pass.group, slot, &claimed).filter(is_new).filter(|_| pass.group.has_room())
        {
            claimed.insert(node.id.clone());
            attach(pass, slot, node);
        }
        let (node, has_room) = (nodes.of(&pass.group[slot]), pass.group.has_room());
        let may_have_one = node.is_some() || may_have_unknown_node(&pass.group, slot);
        let shows = |condition: fn(&Node) -> bool| node.is_some_and(condition);
        let observed = pass.group.observed_mut(slot).node_mut();
        if observed.idle.update(shows(|node| node.work().next().is_none()), now.moment) {
            observed.idle_since = now.wall;
        }
        observed.closed.update(shows(|node| node.spec.availability != Availability::Active), now.moment);
        observed
            .withdrawn
            .update(shows(|node| node.spec == withdrawn(node) && node.voter.is_none()), now.moment);
        // Without room, it may have a node that is not recorded yet.
        observed.absent.update(nodes.reading.is_some() && !may_have_one && has_room, now.moment);
        let seems_idle = observed.idle.holds();
        pass.out.wants_reading |= seems_idle && !nodes.is_idle(&pass.group[slot]);
    }
}

/// The guard takes no machine out on the word of an old reading.
pub fn renew_old_reading(pass: &mut Pass) {
    let is_to_go = |it: &Entry| it.observed.due.is_some() || it.disruption().is_some() || it.needs_repair();
    pass.out.wants_reading |= pass.group.has_old_reading() && pass.group.machines.values().any(is_to_go);
}

/// After an election the Swarm knows no node's state, so none can be recognised by its address yet.
fn may_have_unknown_node(group: &Editor, slot: Slot) -> bool {
    let ip = group[slot].observed.instance.as_ref().and_then(|it| it.ip.as_ref());
    group.nodes().reading.zip(ip).is_some_and(|(reading, ip)| {
        reading.view.nodes.iter().any(|node| node.state == NodeState::Unknown && node.address == ip.as_str())
    })
}

/// The machine's node: by its engine label, else by its address.
fn find_node<'a>(group: &Editor<'a>, slot: Slot, claimed: &BTreeSet<NodeId>) -> Option<&'a Node> {
    let (machine, reading) = (&group[slot], group.nodes().reading?);
    let recorded = group.nodes().of(machine);
    if recorded.is_some_and(|node| node.state != NodeState::Down) {
        return recorded;
    }
    let ip = machine.observed.instance.as_ref().and_then(|it| it.ip.as_ref());
    let has_its_ip = |node: &Node| ip.is_some_and(|ip| ip.as_str() == node.address);
    let is_up = |node: &&Node| node.state == NodeState::Ready;
    let by_address = || {
        // An adopted machine's engine may still have the id under which it was launched.
        let adopted = machine.served() && machine.node().is_none();
        let is_free = |label: &String| adopted && group.machines.slot_of(label).is_none();
        let unowned =
            |it: &Node| it.engine_labels.get(Marks::MACHINE).is_none_or(is_free) && !claimed.contains(&it.id);
        let mut nodes = reading.view.nodes.iter().filter(is_up).filter(|it| has_its_ip(it) && unowned(it));
        let runs =
            machine.observed.state() == Some(InstanceState::Running) && machine.observed.ended.is_none();
        // An address passes from a dead machine to a new one, so two nodes with it prove nothing.
        runs.then(|| nodes.next().filter(|_| nodes.next().is_none())).flatten()
    };
    // A clone of the machine has its engine label too. Once the machine has had a node, another
    // one is its own only if it has joined again from where it is.
    let is_at_its_address =
        |node: &Node| has_its_ip(node) || recorded.is_some_and(|it| it.address == node.address);
    let may_be_its_own = |node: &&Node| {
        machine.node().is_none()
            || is_at_its_address(node)
            || (recorded.is_none() && (node.state == NodeState::Down || machine.is_live()))
    };
    let labelled = || reading.labelled(machine.id()).filter(may_be_its_own);
    let by_label = labelled().filter(is_up).min_by_key(|node| !is_at_its_address(node));
    by_label.or_else(by_address).or(recorded).or_else(|| labelled().next())
}

fn attach(pass: &mut Pass, slot: Slot, node: &Node) {
    let machine = &pass.group[slot];
    // A machine that was taken back while it booted has joined drained, like any new one.
    let just_joined = machine.observed.node.as_ref().is_some_and(|observed| observed.absent.holds())
        && node.engine_labels.get(Marks::MACHINE).is_some_and(|label| label == machine.id().as_str());
    // The node of an adopted machine is as its operator wants it. So is any that has work.
    let is_operators =
        (machine.served() && machine.node().is_none() && !just_joined) || node.work().next().is_some();
    let mut record = match is_operators {
        true => NodeRecord::found(node, has_parked_label(&pass.group, node)),
        false => guard::joined_node(&pass.group, slot, node),
    };
    if machine.disruption().is_some_and(|it| it.step() != Step::Surge) {
        record.keep_closed(node);
    }
    if machine.is_live() {
        pass.event(EventKind::Node, Some(slot), format!("joined the Swarm as node {}", node.id));
    }
    pass.group.observed_mut(slot).node = None;
    pass.group.edit(slot, |machine| machine.attach_node(record));
}

pub fn node_readiness(group: &Editor, guard: Guard, machine: &Entry) -> Readiness {
    let Some(swarm) = &group.record.spec().swarm else { return Readiness::Ready };
    if group.nodes().reading.is_none() {
        return guard::unreadable(guard, "the Swarm has not been read");
    }
    let Some((record, node)) = machine.node().zip(group.nodes().of(machine)) else {
        return Readiness::Unready("it has not joined the Swarm".into());
    };
    match node.state {
        NodeState::Unknown => guard::unreadable(guard, "the Swarm does not know the state of its node"),
        NodeState::Down => Readiness::Unready("its node is down".into()),
        NodeState::Ready if !record.prepared() => Readiness::Unready("its node is being labelled".into()),
        NodeState::Ready if swarm.role == Role::Manager && node.voter != Some(Voter::Reachable) => {
            Readiness::Unready("its node is not a reachable manager".into())
        }
        // An update in place is not over while its node is closed.
        NodeState::Ready
            if !machine.verified() && record.pending_availability() == Some(Availability::Active) =>
        {
            Readiness::Unknown("its node is being opened".into())
        }
        NodeState::Ready => Readiness::Ready,
    }
}
