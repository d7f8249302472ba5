//! The policy's table in a group file.

use std::collections::BTreeMap;

use reeve_sdk::{Duration, Labels, Parking, Size, Task};
use serde::Deserialize;

pub const NANO_CPUS: f64 = 1e9;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub cpus: Option<f64>,
    pub memory: Option<Size>,
    pub generic: Option<BTreeMap<String, u64>>,
    pub prices: BTreeMap<String, f64>,
    pub spare: u32,
    pub park_after: Duration,
    pub terminate_after: Duration,
    pub consolidate: Consolidate,
    /// The share of a node below which it is thinly used.
    pub close_below: f64,
    pub close_after: Duration,
    pub park: Park,
    pub label: Label,
    /// The labels that a service must have for its tasks to count.
    services: Labels,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Park {
    Label,
    Drain,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Consolidate {
    Off,
    Close,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Label {
    pub key: String,
    pub active: String,
    pub parked: String,
}

impl Default for Label {
    fn default() -> Self {
        Self { key: "reeve.ready".into(), active: "true".into(), parked: "false".into() }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            cpus: None,
            memory: None,
            generic: None,
            prices: BTreeMap::new(),
            spare: 0,
            park_after: Duration::from_secs(30),
            terminate_after: Duration::from_mins(10),
            consolidate: Consolidate::Off,
            close_below: 0.5,
            close_after: Duration::from_secs(30),
            park: Park::Label,
            label: Label::default(),
            services: Labels::new(),
        }
    }
}

impl Settings {
    pub fn validate(&self) -> Result<(), String> {
        if self.cpus.is_some_and(|cpus| cpus * NANO_CPUS < 1.0) {
            return Err("cpus: it must be above zero".into());
        }
        if self.memory == Some(Size(0)) {
            return Err("memory: it must be above zero".into());
        }
        if let Some((name, _)) = self.prices.iter().find(|(_, price)| **price < 0.0) {
            return Err(format!("prices: the price of {name} cannot be negative"));
        }
        if !(0.0..=1.0).contains(&self.close_below) {
            return Err("close_below: it must be a share of a node from 0 to 1, such as 0.5".into());
        }
        let Label { key, active, parked } = &self.label;
        if key.is_empty() || active.is_empty() {
            return Err(
                "label: `key` and `active` cannot be empty, or unlabelled nodes would get work".into()
            );
        }
        if active.eq_ignore_ascii_case(parked) {
            return Err("label: `active` and `parked` must differ by more than case".into());
        }
        Ok(())
    }

    pub fn parking(&self) -> Parking {
        let Label { key, active, parked } = self.label.clone();
        match self.park {
            Park::Label => Parking::Label { key, active, parked },
            Park::Drain => Parking::Drain,
        }
    }

    /// Whether the group makes room for this task.
    pub fn selects(&self, task: &Task) -> bool {
        !task.global && self.services.iter().all(|(key, value)| task.labels.get(key) == Some(value))
    }
}
