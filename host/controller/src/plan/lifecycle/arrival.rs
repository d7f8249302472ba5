//! Which machines arrive, and through which policies.

use std::sync::Arc;

use reeve_model::policy::{Kind, LifecycleEvent};
use reeve_model::status::HandlerState;

use super::run::{MAX_RUNS, advance, begin, has_time};
use crate::plan::notes::Warning;
use crate::plan::pass::Pass;
use crate::state::{ConfiguredPolicy, Entry, Group, Link, Stage};

/// A machine that was serving before a policy came arrives late, for that policy alone, and serves on meanwhile.
pub fn arrive(pass: &mut Pass) {
    find_hooks(pass);
    let hooks = pass.group.memory.policies.hooks.clone().unwrap_or_default();
    if pass.group.counts().hooked > 0 {
        warn_of_failures(pass, &hooks);
    } else if hooks.is_empty() {
        return;
    }
    let is_due = |it: &Entry| {
        let lacks = |link: &Link| !pass.group.has_hook(it, link.policy());
        let begins =
            it.observed.arriving || (it.served() && it.observed.is_ready() && hooks.iter().any(lacks));
        it.is_undisturbed()
            && it.stage() == Stage::Started
            && it.hook_run().map_or(begins, |_| failure(it, &hooks).is_none())
    };
    let mut slots = pass.group.machines.select(is_due);
    slots.sort_by_key(|&slot| pass.group[slot].served());
    // Late arrivals have an allowance of their own, so that they keep no new machine from serving.
    let mut running = [0, 0];
    for machine in slots.iter().map(|&slot| &pass.group[slot]) {
        running[usize::from(machine.served())] += usize::from(machine.hook_run().is_some());
    }
    for slot in slots {
        let (machine, is_late) = (&pass.group[slot], usize::from(pass.group[slot].served()));
        let chain: Vec<_> =
            hooks.iter().filter(|link| !pass.group.has_hook(machine, link.policy())).cloned().collect();
        let begins = machine.hook_run().is_none();
        let must_wait = || running[is_late] >= MAX_RUNS || follows_departure(&pass.group, machine);
        if (begins && (chain.is_empty() || must_wait())) || !has_time(pass) {
            continue;
        }
        if begins {
            running[is_late] += 1;
            begin(pass, slot, LifecycleEvent::Arrival, chain);
        }
        advance(pass, slot);
    }
}

/// The hook that has failed in the machine's arrival, if the group still has it.
fn failure<'a>(machine: &'a Entry, hooks: &[Link]) -> Option<&'a Link> {
    let is_kept = |link: &Link| hooks.iter().any(|hook| hook.policy() == link.policy());
    machine.hook_run()?.chain.iter().find(|link| link.progress() == HandlerState::Failed && is_kept(link))
}

fn warn_of_failures(pass: &mut Pass, hooks: &[Link]) {
    let serving = pass.group.machines.values().filter(|it| it.is_live() && it.served());
    let mut failures = serving.filter_map(|it| failure(it, hooks));
    if let Some(first) = failures.next() {
        let (name, message) = (first.policy().clone(), first.message().clone());
        let count = 1 + failures.count() as u32;
        pass.notes.warn(Warning::ArrivalFailed(count, name, message));
    }
}

/// Whether the machine that had this one's name has yet to depart. That could undo this one's arrival.
fn follows_departure(group: &Group, machine: &Entry) -> bool {
    let is_departing = |it: &Entry| it.member() == machine.member() && !it.is_live() && it.owes_departure();
    machine.member().is_some() && group.machines.values().any(is_departing)
}

/// Works out the chain that a new machine gets. The group's memory keeps it, for judging readiness.
pub fn find_hooks(pass: &mut Pass) {
    if pass.group.memory.policies.hooks.is_some() {
        return;
    }
    let mut policies = pass.group.memory.policies.of_kind(Kind::Lifecycle);
    policies.retain(|policy| takes_part(pass, policy));
    let missing: Vec<_> =
        pass.group.record.hooks().iter().filter(|it| pass.lacks_policy(it)).cloned().collect();
    let in_force = policies.iter().filter(|it| !it.is_shadow()).map(|it| &it.info().name);
    pass.group.record_mut().set_hooks(in_force.chain(&missing).cloned().collect());

    let present = policies.iter().map(|it| Link::new(it.info().name.clone(), it.info().serial, false));
    let links = present.chain(missing.into_iter().map(|name| Link::new(name, true, false)));
    pass.group.memory_mut().policies.hooks = Some(links.collect());
    if pass.group.machines.values().any(|it| it.observed.arriving) {
        pass.wake_now();
    }
}

fn takes_part(pass: &Pass, policy: &Arc<ConfiguredPolicy>) -> bool {
    let info = policy.info();
    // An update handler that is broken keeps no machine from serving, unless arrivals are known to need it.
    let is_needed = || info.kinds == [Kind::Lifecycle] || pass.group.record.hooks().contains(&info.name);
    policy.policy.wants_lifecycle(&policy.settings).unwrap_or_else(|_| is_needed())
}
