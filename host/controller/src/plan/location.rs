//! Where a group lives. A leader that looks elsewhere finds none of its machines, and must not take
//! that for their end.

use reeve_model::event::EventKind;
use reeve_model::ids::Location;

use super::Pass;
use crate::guard::Rule;

/// What a Swarm's location is filed under, beside the backends'.
pub const SWARM: &str = "swarm";

/// What a reading shows of the machines or nodes that the group has on record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Found {
    /// It has none on record.
    NothingToFind,
    None,
    OnlyRemains,
    Some,
}

impl Pass<'_> {
    /// Takes in where a service was read, and says whether the group lives there.
    pub(super) fn lives_at(
        &mut self,
        service: &str,
        here: &Location,
        found: impl FnOnce(&Self) -> Found,
    ) -> bool {
        let recorded = self.group.head.locations.get(service).cloned();
        let all_agree = || {
            self.world
                .hosts
                .iter()
                .all(|it| it.id == self.world.host.id || it.locations.get(service) == Some(here))
        };
        let lives_here = recorded.as_ref() == Some(here)
            || !self.guard.enforces(Rule::Location)
            || match found(self) {
                // The place has a new name, as when a folder was moved.
                Found::Some => true,
                Found::NothingToFind | Found::OnlyRemains => recorded.is_none(),
                Found::None => recorded.is_none() && all_agree(),
            };
        if !lives_here {
            self.group.memory.elsewhere.insert(service.to_owned(), here.clone());
            return false;
        }
        self.group.memory.elsewhere.remove(service);
        if recorded.as_ref() != Some(here) {
            self.settle_at(service.to_owned(), here.clone());
        }
        true
    }

    fn settle_at(&mut self, service: String, here: Location) {
        if let Some(before) = self.group.head.locations.insert(service, here.clone()) {
            self.event(EventKind::Operator, None, format!("the group has moved from {before} to {here}"));
        }
    }

    /// Why this leader does nothing to the group, if it looks for it in the wrong place.
    pub(super) fn misplacement(&self) -> Option<String> {
        let (service, here) = self.group.memory.elsewhere.first_key_value()?;
        let (head, name) = (&self.group.head, &self.group.head.spec.name);
        let home = match head.locations.get(service) {
            Some(home) => format!("the group lives in {home}"),
            None => "none of the group's machines is here, and other hosts may look elsewhere".to_owned(),
        };
        Some(format!(
            "the leader looks in {here}, but {home}, so nothing is done to it: run a host that looks there, \
             or if its machines are gone for good, run `reeve relocate {name} --yes`"
        ))
    }

    /// Makes the group live where this leader looks, and says whether that is news.
    pub(super) fn relocate(&mut self) -> bool {
        let elsewhere = std::mem::take(&mut self.group.memory.elsewhere);
        let moves = !elsewhere.is_empty();
        elsewhere.into_iter().for_each(|(service, here)| self.settle_at(service, here));
        if moves {
            self.group.head.base_dir = Some(self.world.working_dir.clone());
        }
        moves
    }
}
