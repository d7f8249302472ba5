//! The rule `location`: not found here does not mean gone.

use reeve_model::ids::Location;

use super::rules::{Guard, Rule};

/// What a reading shows of the machines or nodes that the group has on record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Found {
    /// It has none on record.
    NothingToFind,
    None,
    OnlyRemains,
    Some,
}

/// Whether the guard cares where a host looks.
pub fn heeds_locations(guard: Guard) -> bool {
    guard.enforces(Rule::Location)
}

/// Whether a group lives `here`. One that has no location yet takes this one, unless none of its
/// machines is here and the hosts do not all agree.
pub fn lives_at(
    guard: Guard,
    recorded: Option<&Location>,
    here: &Location,
    found: impl FnOnce() -> Found,
    hosts_agree: impl FnOnce() -> bool,
) -> bool {
    recorded == Some(here)
        || !heeds_locations(guard)
        || match found() {
            // The place has a new name, as when a folder was moved.
            Found::Some => true,
            Found::NothingToFind | Found::OnlyRemains => recorded.is_none(),
            Found::None => recorded.is_none() && hosts_agree(),
        }
}
