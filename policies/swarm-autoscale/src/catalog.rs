//! The machine types that the group can launch, and the node that each would become.

use std::borrow::Cow;
use std::collections::BTreeMap;

use reeve_sdk::{Fleet, Labels, Machine, MachineType, Platform, Swarm};

use crate::profile::{Profile, engine_spelling, is_gpu};
use crate::settings::{NANO_CPUS, Park, Settings};
use crate::state::PolicyState;

pub struct Offer {
    pub name: String,
    pub backing_off: bool,
    pub profile: Profile,
    price: Option<f64>,
}

pub struct Catalog {
    /// Cheapest first; then, among those without a price, smallest first.
    pub offers: Vec<Offer>,
    /// The labels that the host gives to a node that is open for work.
    pub labels: Labels,
}

/// The group's types. A backend that lists none has one.
pub fn machine_types(fleet: &Fleet) -> Cow<'_, [MachineType]> {
    match fleet.machine_types() {
        [] => vec![MachineType { name: "default".into(), ..MachineType::default() }].into(),
        types => types.into(),
    }
}

impl Catalog {
    pub fn new(fleet: &Fleet, swarm: &Swarm, settings: &Settings, state: &PolicyState) -> Self {
        let mut labels = swarm.labels.clone();
        if settings.park == Park::Label {
            labels.insert(settings.label.key.clone(), settings.label.active.clone());
        }
        let mut offers: Vec<Offer> = Vec::new();
        let types = machine_types(fleet);
        for kind in types.iter() {
            let mut profile = Profile {
                role: swarm.role.clone(),
                labels: labels.clone(),
                ..nominal(kind, &types, settings)
            };
            if let Some(learned) = state.types.get(&kind.name) {
                profile.offer(&learned.usable);
                profile.host_ports = learned.host_ports.clone();
                profile.platform = learned.platform.clone();
                profile.engine_labels = learned.engine_labels.clone();
            }
            let price = settings.prices.get(&kind.name).copied();
            let offer = Offer { name: kind.name.clone(), backing_off: kind.backing_off, profile, price };
            // Equals stay in the group's order of preference.
            offers.insert(offers.partition_point(|earlier| earlier.rank() <= offer.rank()), offer);
        }
        Self { offers, labels }
    }

    /// The offer that a machine was launched from, if the group still has it.
    pub fn offer_of(&self, machine: Machine) -> Option<&Offer> {
        self.offers.iter().find(|offer| machine.machine_type().is_none_or(|name| name == offer.name))
    }
}

impl Offer {
    fn rank(&self) -> (f64, u64, u64, u64) {
        let Profile { nano_cpus, memory, generic, .. } = &self.profile;
        let generic = generic.iter().flatten().fold(0, |sum, (_, count)| count.saturating_add(sum));
        (
            self.price.unwrap_or(f64::INFINITY),
            generic,
            nano_cpus.unwrap_or(u64::MAX),
            memory.unwrap_or(u64::MAX),
        )
    }
}

/// What the backend says of a type, and the settings where it says nothing.
fn nominal(kind: &MachineType, all: &[MachineType], settings: &Settings) -> Profile {
    let told = kind.capacity.clone().unwrap_or_default();
    // What the backend counts for one type, a type for which it counts none lacks.
    let counted = || all.iter().flat_map(|it| &it.capacity).flat_map(|it| it.generic.keys());
    let gpus = told.generic.iter().filter(|(name, _)| is_gpu(name)).map(|(_, count)| *count).max();
    let gpus = (kind.capacity.is_some() && counted().any(|name| is_gpu(name))).then_some(gpus.unwrap_or(0));
    let mut generic = BTreeMap::new();
    for (name, count) in settings.generic.iter().flatten() {
        let lacks = counted().any(|counted| counted == name).then_some(0);
        generic.insert(name.clone(), gpus.filter(|_| is_gpu(name)).or(lacks).unwrap_or(*count));
    }
    generic.extend(told.generic);
    let positive = |amount: u64| Some(amount).filter(|amount| *amount > 0);
    let memory = positive(told.memory).or(settings.memory.map(|size| size.0));
    Profile {
        platform: Platform {
            os: kind.platform.os.clone(),
            architecture: engine_spelling(&kind.platform.architecture).into(),
        },
        nano_cpus: positive(told.nano_cpus).or(settings.cpus.map(|cpus| (cpus * NANO_CPUS).round() as u64)),
        memory,
        nominal_memory: memory,
        generic: (settings.generic.is_some() || !generic.is_empty()).then_some(generic),
        nominal_gpus: gpus,
        ..Profile::default()
    }
}
