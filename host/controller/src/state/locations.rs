//! Where the groups of a cluster live.

use std::collections::{BTreeMap, BTreeSet};

use reeve_model::ids::Location;
use reeve_model::ports::coordinator::HostRecord;
use serde::{Deserialize, Serialize};

use super::record::GroupRecord;
use super::swarm::SWARM;

/// Where groups live, by the name of a backend, or `swarm`. The set is empty while that is not known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Locations(BTreeMap<String, BTreeSet<Location>>);

impl Locations {
    pub fn of(record: &GroupRecord) -> Self {
        // Each `exec` group has a provider of its own, which only its leader runs.
        let backend = record.spec.provider.is_none().then(|| record.spec.backend.as_str());
        let services = backend.into_iter().chain(record.spec.swarm.as_ref().map(|_| SWARM));
        Self(
            services
                .map(|it| (it.to_owned(), record.locations.get(it).into_iter().cloned().collect()))
                .collect(),
        )
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn merge(&mut self, other: &Self) {
        for (service, locations) in &other.0 {
            self.0.entry(service.clone()).or_default().extend(locations.iter().cloned());
        }
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|(service, homes)| self.0.get(service).is_some_and(|own| own.is_superset(homes)))
    }

    /// How a host is known to look in the wrong place, if it is.
    pub fn mismatch(&self, host: &HostRecord) -> Option<String> {
        self.0.iter().find_map(|(service, homes)| {
            let seen = host.locations.get(service)?;
            let home = homes.iter().find(|home| *home != seen)?;
            Some(format!("it looks for machines in {seen}, but they are in {home}"))
        })
    }

    pub fn are_seen_by(&self, host: &HostRecord) -> bool {
        self.0
            .iter()
            .all(|(service, homes)| homes.iter().all(|home| host.locations.get(service) == Some(home)))
    }
}
