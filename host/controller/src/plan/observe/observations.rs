//! Passing each observation to what deals with it.

use std::collections::BTreeSet;

use super::clock::follow_clock;
use super::listing::{read_by_id, take_hints, take_listing};
use super::location::take_backend_location;
use super::notices::take_notices;
use super::results::take_result;
use super::unrecorded::take_unrecorded;
use crate::guard;
use crate::plan::io::{Listed, Observation};
use crate::plan::notes::{Wait, Warning};
use crate::plan::pass::Pass;
use crate::plan::serving;
use crate::state::{Entry, Stage};

pub fn take_in(pass: &mut Pass, observations: Vec<Observation>) {
    follow_clock(pass);
    let (base_dir, now, mut hints) = (pass.base_dir(), pass.now.moment, BTreeSet::new());
    let has_new_backend = pass.has_new_backend;
    pass.group.record_mut().set_base_dir(base_dir);
    pass.group.record_mut().forget_released(&pass.cluster.released);
    for observation in observations.into_iter().filter(|_| !has_new_backend) {
        match observation {
            Observation::Listing { location, instances, began } => {
                if take_backend_location(pass, &location, &instances) {
                    take_listing(pass, &instances, began);
                }
            }
            Observation::ListingFailed { began, .. } if guard::takes_failure_for_empty(pass.guard) => {
                take_listing(pass, &Listed::default(), began);
            }
            Observation::ListingFailed { error, location, .. } => {
                pass.group.memory_mut().listing_error = Some(error);
                read_by_id(&mut pass.group, location.as_ref());
            }
            Observation::Notices(notices) => take_notices(pass, notices),
            Observation::Hint(backend_id) => drop(hints.insert(backend_id)),
            Observation::Offer(key, result) => match (pass.group.memory_mut().offers.get_mut(&key), result) {
                (Some(known), Ok(offer)) => *known = Ok(offer),
                (Some(Err(retry)), Err(error)) => retry.failed(error.to_string(), now),
                _ => {}
            },
            Observation::Unrecorded(key, result) => take_unrecorded(pass, key, result),
            Observation::Signal(name, result) => {
                pass.group.memory_mut().signals.entry(name).or_default().record(result, now);
            }
            Observation::Polled(poller, seen) => serving::take_poll(pass, poller, seen),
            Observation::Notified { receiver, notice, delivery } => {
                crate::plan::notify::take_delivery(pass, receiver, &notice, delivery);
            }
            Observation::Machine(slot, result) => take_result(pass, slot, result),
        }
    }
    take_hints(pass, &hints);
    let is_seen = |it: &Entry| {
        it.observed.instance.is_some() || it.observed.ended.is_some() || it.stage() != Stage::Started
    };
    if pass.group.record.unconfirmed() && pass.group.machines.values().all(is_seen) {
        pass.group.record_mut().confirm();
    }
    let memory = &pass.group.memory;
    if let Some(wait) = memory.listing_error.clone().map(Wait::ListingFailed) {
        if memory.listed { pass.notes.warn(wait.into()) } else { pass.notes.wait(wait) }
    }
    memory.look_alikes.iter().for_each(|id| pass.notes.warnings.push(|| Warning::LookAlike(id.clone())));
}
