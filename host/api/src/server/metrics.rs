//! `/metrics`. Every host reports on itself, and only the leader on the cluster, so that a sum over
//! all hosts counts nothing twice.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use reeve_model::control::{Route, StatusQuery};
use reeve_model::event::EventKind;
use reeve_model::status::{ConditionKind, GroupStatus, MachineState, Phase, PolicyState, Status};

use super::Host;
use super::auth::Caller;
use crate::{ApiError, ErrorCode};

/// The pause before subscribing again after the stream of events has ended.
const RESUBSCRIBE_PAUSE: Duration = Duration::from_millis(100);

type Labels = Vec<(&'static str, String)>;

/// The events that this host has made as the leader, by kind.
pub struct EventCounts(Family<[(&'static str, &'static str); 1], Counter>);

impl EventCounts {
    pub fn new() -> Self {
        let counts = Self(Family::default());
        // A counter that first appears at 1 shows no increase.
        EventKind::ALL.iter().for_each(|kind| counts.add(*kind, 0));
        counts
    }

    fn add(&self, kind: EventKind, count: u64) {
        self.0.get_or_create(&[("kind", kind.as_str())]).inc_by(count);
    }
}

pub async fn count_events(host: Arc<Host>) {
    let mut counted = None;
    loop {
        let route = host.control.route();
        let Route::Here(leader) = &route else {
            host.left(&route).await;
            continue;
        };
        if let Ok((recent, later)) = host.control.events().await {
            let mut events = stream::iter(recent).chain(later);
            while let Some(event) = events.next().await {
                if event.epoch == leader.epoch && Some(event.id()) > counted {
                    counted = Some(event.id());
                    host.events.add(event.kind, 1);
                }
            }
        }
        tokio::time::sleep(RESUBSCRIBE_PAUSE).await;
    }
}

pub async fn scrape(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
) -> Result<Response, ApiError> {
    if caller.scope.is_limited() {
        return Err(caller.out_of_scope());
    }
    let reading = match host.status.read(&StatusQuery::default()).await {
        Ok(reading) => Some(reading),
        Err(error) if error.code == ErrorCode::Internal => return Err(error),
        Err(_) => None,
    };
    let route = host.control.route();
    let mut page = Page(Registry::with_prefix("reeve"));
    let version = vec![("version", env!("CARGO_PKG_VERSION").to_owned())];
    page.gauges("build_info", "The version of this host", [(version, 1)]);
    page.gauge("leader", "Whether this host is the leader", matches!(route, Route::Here(_)).into());
    page.gauge(
        "leader_known",
        "Whether this host knows a leader",
        (!matches!(route, Route::Nowhere(_))).into(),
    );
    page.gauge(
        "peer_problem",
        "Whether this host cannot work with its peers",
        host.peers.problem().is_some().into(),
    );
    page.0.register("events", "Events that this host made as the leader", host.events.0.clone());
    if let Some(reading) = reading {
        page.cluster(&reading.status);
        page.groups(&reading.status.groups);
    }
    let mut text = String::new();
    prometheus_text::encode(&mut text, &page.0).map_err(ApiError::internal)?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

/// One scrape. It is made anew each time, so a group that has gone leaves no series behind.
struct Page(Registry);

impl Page {
    fn gauge(&mut self, name: &str, help: &str, value: usize) {
        self.gauges(name, help, [(Labels::new(), value)]);
    }

    fn gauges(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, usize)>) {
        let family = Family::<Labels, Gauge>::default();
        for (labels, value) in series {
            family.get_or_create(&labels).set(value.try_into().unwrap_or(i64::MAX));
        }
        self.0.register(name, help, family);
    }

    fn cluster(&mut self, status: &Status) {
        self.gauge("epoch", "The epoch of the leader's lease", status.leader.epoch.0 as usize);
        self.gauge("hosts", "Hosts in the cluster", status.hosts.len());
        let unfit = status.hosts.iter().filter(|host| host.problem.is_some()).count();
        self.gauge("hosts_unfit", "Hosts that have a problem, and are not handed the lead", unfit);
        let names =
            BTreeSet::from_iter(status.groups.iter().map(|it| &it.name).chain(status.unmanaged.keys()));
        let managed = names
            .into_iter()
            .map(|name| (vec![("group", name.to_string())], (!status.unmanaged.contains_key(name)).into()));
        self.gauges("group_managed", "Whether the leader could replace a machine of the group now", managed);
        self.gauge("warnings", "Warnings that belong to no group", status.warnings.len());
        let failing = status.policies.iter().map(|policy| {
            let failing = policy.error.is_some() || policy.state == PolicyState::Rejected;
            (vec![("policy", policy.info.name.to_string())], failing.into())
        });
        self.gauges("policy_failing", "Whether a policy did not load, or its last call failed", failing);
    }

    fn groups(&mut self, groups: &[GroupStatus]) {
        let named = |group: &GroupStatus| ("group", group.name.to_string());
        let mut each = |name, help, value: fn(&GroupStatus) -> usize| {
            self.gauges(name, help, groups.iter().map(|group| (vec![named(group)], value(group))));
        };
        each("group_target", "Machines that the group should have", |group| group.target as usize);
        each("group_ready", "Machines that are ready or parked", |group| group.ready as usize);
        each("group_updated", "Machines at the group's revision", |group| group.updated as usize);
        each("group_disruptions", "Disruptions under way", |group| group.disruptions.len());
        each("group_warnings", "Warnings in the group's status", |group| group.warnings.len());
        each("group_halted", "Whether the group has halted", |group| group.halted.is_some().into());
        each("group_undone", "Whether the last rollout failed and was undone", |group| {
            group.undone.is_some().into()
        });
        each("group_short", "Whether it has fewer machines ready than it should", |group| {
            group.is_short().into()
        });
        each("group_crashing", "Whether its machines keep ending soon after they start", |group| {
            group.condition(ConditionKind::CrashLoop).is_some().into()
        });
        each("group_overdue", "Machines that have outlived their time", |group| {
            group.machines.iter().filter(|machine| machine.overdue).count()
        });
        let states = groups.iter().flat_map(|group| {
            MachineState::ALL.iter().map(move |state| {
                let count = group.machines.iter().filter(|machine| machine.state == *state).count();
                (vec![named(group), ("state", state.to_string())], count)
            })
        });
        self.gauges("group_machines", "Machines by state", states);
        let phases = groups.iter().flat_map(|group| {
            let series = move |phase: &Phase| {
                (vec![named(group), ("phase", phase.to_string())], (group.phase == *phase).into())
            };
            Phase::ALL.iter().map(series)
        });
        self.gauges("group_phase", "Whether the group is in this phase", phases);
        let signals = groups.iter().flat_map(|group| {
            group.signals.iter().map(move |signal| {
                (vec![named(group), ("signal", signal.name.clone())], signal.error.is_some().into())
            })
        });
        self.gauges("signal_failing", "Whether the latest read of a signal failed", signals);
    }
}
