//! Where a group lives. A leader that looks elsewhere finds none of its machines, and must not take
//! that for their end.

use reeve_model::event::EventKind;
use reeve_model::ids::Location;
use reeve_model::ports::backend::Instance;

use super::unrecorded::is_alive;
use crate::guard::{self, Found};
use crate::plan::io::Listed;
use crate::plan::notes::Wait;
use crate::plan::pass::Pass;
use crate::plan::swarm;
use crate::state::{Group, SWARM};

/// Takes in where a listing was made, and says whether the group lives there.
pub fn take_backend_location(pass: &mut Pass, here: &Location, instances: &Listed) -> bool {
    let service = pass.group.record.spec().backend.as_str();
    let was_elsewhere = pass.group.memory.elsewhere.get(service) == Some(here);
    let at_home = take_location(pass, service, here, |group| {
        let is_recorded = |instance: &&Instance| {
            let machine = instance.marks.as_ref().and_then(|marks| group.machines.find(&marks.machine));
            machine.is_some_and(|it| {
                it.backend_id().is_some() && it.backend_id() == instance.backend_id.as_ref()
            })
        };
        match instances.iter().filter(is_recorded).map(is_alive).max() {
            Some(true) => Found::Some,
            Some(false) => Found::OnlyRemains,
            None if group.record.spec().provider.is_some() && follows_provider(group, was_elsewhere) => {
                Found::Some
            }
            None if group.machines.is_empty() => Found::NothingToFind,
            None => Found::None,
        }
    });
    if !at_home && pass.group.record.spec().provider.is_some() {
        for slot in pass.group.machines.select(|it| it.adopted()) {
            let observed = pass.group.observed_mut(slot);
            (observed.instance, observed.suspect) = (None, true);
        }
    }
    let memory = pass.group.memory_mut();
    (memory.listed, memory.listing_error) = (memory.listed && at_home, None);
    at_home
}

/// A provider's location changes with its token, so a listing without the group's machines may still be of its home.
fn follows_provider(group: &Group, was_elsewhere: bool) -> bool {
    let is_new = !group.record.locations().contains_key(group.record.spec().backend.as_str());
    // This leader has seen the token change, and no call has made anything with the old one.
    let loses_nothing = group.memory.listed && group.machines.values().all(|it| it.observed.is_unsent());
    // An adopted machine is in no listing, but it has been read from here.
    let shows_adopted =
        was_elsewhere && group.machines.values().any(|it| it.adopted() && it.observed.instance.is_some());
    is_new || loses_nothing || shows_adopted
}

/// Takes in the latest reading of the Swarm, unless it is of another Swarm than the group's.
pub fn follow_nodes(pass: &mut Pass) {
    let at_home = pass.group.nodes().reading.is_none_or(|reading| {
        take_location(pass, SWARM, &reading.location, |group| {
            let records = group.machines.values().filter_map(|machine| machine.node());
            match records.map(|record| reading.node(record.id()).is_some()).max() {
                Some(true) => Found::Some,
                Some(false) => Found::None,
                None => Found::NothingToFind,
            }
        })
    });
    if at_home && pass.group.record.spec().swarm.is_some() {
        swarm::follow(pass);
    }
}

fn take_location(
    pass: &mut Pass,
    service: &str,
    here: &Location,
    found: impl FnOnce(&Group) -> Found,
) -> bool {
    let (cluster, recorded) = (pass.cluster, pass.group.record.locations().get(service));
    let hosts_agree =
        || cluster.hosts.iter().all(|it| it.id == cluster.host.id || it.locations.get(service) == Some(here));
    if !guard::lives_at(pass.guard, recorded, here, || found(&pass.group), hosts_agree) {
        pass.group.memory_mut().elsewhere.insert(service.to_owned(), here.clone());
        return false;
    }
    if recorded != Some(here) {
        move_to(pass, service.to_owned(), here.clone());
    }
    pass.group.memory_mut().elsewhere.remove(service);
    true
}

fn move_to(pass: &mut Pass, service: String, here: Location) {
    if let Some(before) = pass.group.record_mut().move_to(service, here.clone()) {
        pass.event(EventKind::Operator, None, format!("the group has moved from {before} to {here}"));
    }
}

/// Why this leader does nothing to the group, if it looks for it in the wrong place.
pub fn wrong_location(group: &Group) -> Option<Wait> {
    let (service, here) = group.memory.elsewhere.first_key_value()?;
    let home = group.record.locations().get(service).cloned();
    Some(Wait::WrongLocation { group: group.record.spec().name.clone(), here: here.clone(), home })
}

/// Makes the group live where this leader looks, and says whether that is news.
pub fn relocate(pass: &mut Pass) -> bool {
    let elsewhere = std::mem::take(&mut pass.group.memory_mut().elsewhere);
    let moves = !elsewhere.is_empty();
    elsewhere.into_iter().for_each(|(service, here)| move_to(pass, service, here));
    if moves {
        pass.group.record_mut().set_base_dir(pass.cluster.settings.working_dir.clone());
    }
    moves
}
