//! Giving each retired machine whose arrival began its departure.

use reeve_model::policy::{Kind, LifecycleEvent};

use super::run::{MAX_RUNS, advance, begin, has_time};
use crate::plan::pass::Pass;
use crate::state::{Link, Slot, Traffic};

pub fn depart(pass: &mut Pass) {
    if pass.group.counts().hooked == 0 {
        return;
    }
    let slots = pass.group.machines.select(|it| !it.is_live() && it.owes_departure());
    let mut running = slots.iter().filter(|&&slot| pass.group[slot].hook_run().is_some()).count();
    for slot in slots {
        let begins = pass.group[slot].hook_run().is_none();
        if (begins && (running >= MAX_RUNS || !poll_requests(pass, slot))) || !has_time(pass) {
            continue;
        }
        if begins {
            running += 1;
            begin(pass, slot, LifecycleEvent::Departure, chain(pass, slot));
        }
        // A policy may have taken it out of a load balancer just now, so `drain_for` starts again.
        if advance(pass, slot)
            && let Traffic::Out(since) = pass.group[slot].observed.traffic
        {
            pass.group.observed_mut(slot).traffic = Traffic::Out(since.max(pass.now.moment));
        }
    }
}

/// Says whether pollers have stopped sending the machine requests. A policy may well stop its service.
fn poll_requests(pass: &mut Pass, slot: Slot) -> bool {
    match pass.group[slot].observed.traffic {
        Traffic::Never => true,
        Traffic::Out(since) => pass.poll_timer(since),
        Traffic::Unknown | Traffic::Serving | Traffic::Leaving(_) => false,
    }
}

/// The policies of its arrival, in their present order. One that is gone comes last.
fn chain(pass: &Pass, slot: Slot) -> Vec<Link> {
    let machine = &pass.group[slot];
    let policies = pass.group.memory.policies.of_kind(Kind::Lifecycle);
    let present = policies.iter().map(|it| it.info()).filter(|info| pass.group.has_hook(machine, &info.name));
    let hooks = machine.lifecycle().into_iter().flat_map(|it| it.hooks());
    let missing = hooks.filter(|name| policies.iter().all(|it| it.info().name != **name));
    let links = present.map(|info| Link::new(info.name.clone(), info.serial, false));
    links.chain(missing.map(|name| Link::new(name.clone(), false, false))).collect()
}
