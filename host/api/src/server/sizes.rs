//! Each group's size over time. It is only for looking at, so it lives in the leader's memory, and
//! an idle cluster still writes nothing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use futures::StreamExt;
use parking_lot::Mutex;
use reeve_model::control::{ControlError, StatusQuery};
use reeve_model::ids::GroupName;
use reeve_model::status::GroupStatus;
use reeve_model::time::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::Host;
use crate::{ApiError, WITHOUT_MACHINES};

/// The least time between two samples, and for each group that a sample reads.
const SAMPLE_PAUSE: Duration = Duration::from_millis(250);
const PAUSE_PER_GROUP: Duration = Duration::from_millis(2);
const RETENTION: Duration = Duration::from_secs(24 * 60 * 60);
/// For each group.
const MAX_SAMPLES: usize = 720;

/// A group's size from this time until the next sample.
#[derive(Clone, Copy, Serialize, JsonSchema)]
#[schemars(rename = "Size")]
pub struct Sample {
    at: Timestamp,
    target: u32,
    total: u32,
    ready: u32,
    updated: u32,
    /// The value of the group's `demand`.
    demand: Option<f64>,
}

impl Sample {
    fn of(&GroupStatus { target, total, ready, updated, ref demand, .. }: &GroupStatus) -> Self {
        Self { at: super::now(), target, total, ready, updated, demand: demand.as_ref().map(|it| it.value) }
    }

    fn counts(&self) -> ([u32; 4], Option<f64>) {
        ([self.target, self.total, self.ready, self.updated], self.demand)
    }
}

#[derive(Default)]
pub struct Sizes(Mutex<HashMap<GroupName, Vec<Sample>>>);

impl Sizes {
    /// Forgets every group but these.
    fn record(&self, groups: &[GroupStatus]) {
        let mut all = self.0.lock();
        let mut before = std::mem::take(&mut *all);
        for group in groups {
            let mut samples = before.remove(&group.name).unwrap_or_default();
            add(&mut samples, Sample::of(group));
            all.insert(group.name.clone(), samples);
        }
    }
}

fn add(samples: &mut Vec<Sample>, sample: Sample) {
    // The clock may have been set back.
    samples.truncate(samples.partition_point(|it| it.at <= sample.at));
    if samples.last().is_some_and(|last| last.counts() == sample.counts()) {
        return;
    }
    // The last of those that are too old still says how the retained time began.
    let too_old = samples.partition_point(|it| it.at < sample.at.minus(RETENTION));
    samples.drain(..too_old.saturating_sub(1));
    samples.push(sample);
    if samples.len() > MAX_SAMPLES {
        // A burst of changes loses detail, and does not push the quiet hours before it out.
        let held_for = |index: &usize| samples[index + 1].at.since(samples[*index].at);
        if let Some(briefest) = (1..MAX_SAMPLES / 2).min_by_key(held_for) {
            samples.remove(briefest);
        }
    }
}

pub async fn keep_sampling(host: Arc<Host>) {
    let mut changes = host.control.changes();
    loop {
        match host.control.status(&WITHOUT_MACHINES).await {
            Ok(status) => host.sizes.record(&status.groups),
            // It will not know what happens while another host leads.
            Err(ControlError::NotLeader) => host.sizes.record(&[]),
            Err(_) => {}
        }
        let groups = host.sizes.0.lock().len() as u32;
        tokio::time::sleep(SAMPLE_PAUSE.max(PAUSE_PER_GROUP * groups)).await;
        if changes.next().await.is_none() {
            return;
        }
    }
}

/// Oldest first, and last the present.
pub async fn of_group(
    State(host): State<Arc<Host>>,
    Path(group): Path<GroupName>,
) -> Result<Json<Vec<Sample>>, ApiError> {
    let mut samples = host.sizes.0.lock().get(&group).cloned().unwrap_or_default();
    let status = host.control.status(&StatusQuery::brief(Some(group.clone()))).await?;
    samples.extend(status.groups.iter().find(|it| it.name == group).map(Sample::of));
    Ok(Json(samples))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From pairs of a time in seconds and a size.
    fn retained(sizes: impl IntoIterator<Item = (u64, u32)>) -> Vec<(u64, u32)> {
        let mut samples = Vec::new();
        for (seconds, total) in sizes {
            add(
                &mut samples,
                Sample {
                    at: Timestamp(seconds * 1000),
                    target: 0,
                    total,
                    ready: 0,
                    updated: 0,
                    demand: None,
                },
            );
        }
        samples.iter().map(|it| (it.at.0 / 1000, it.total)).collect()
    }

    #[test]
    fn only_changes_are_kept_and_for_a_day() {
        assert_eq!(retained([(0, 1), (5, 1), (9, 2)]), [(0, 1), (9, 2)]);
        assert_eq!(retained([(0, 1), (9, 2), (100_000, 3)]), [(9, 2), (100_000, 3)]);
    }

    #[test]
    fn a_burst_stays_within_the_bound_and_spares_the_hours_before_it() {
        let hours = [(0, 7), (3600, 8), (7200, 9)];
        let burst: Vec<_> = (0..5000).map(|second| (10_800 + u64::from(second), second)).collect();
        let retained = retained(hours.into_iter().chain(burst.clone()));
        assert_eq!(retained.len(), MAX_SAMPLES);
        assert!(retained.starts_with(&hours) && retained.ends_with(&burst[4700..]));
    }

    #[test]
    fn samples_stay_in_order_when_the_clock_is_set_back() {
        assert_eq!(retained([(10, 1), (50, 2), (20, 3)]), [(10, 1), (20, 3)]);
    }
}
