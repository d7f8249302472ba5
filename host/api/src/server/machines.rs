//! One page of a group's machines, for readers to whom all of them would be too much.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use reeve_model::control::StatusQuery;
use reeve_model::ids::{GroupName, Revision};
use reeve_model::status::{MachineState, MachineStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Host;
use super::auth::Caller;
use super::redact::Redact;
use crate::{ApiError, ErrorCode};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;
/// In characters. Each word is looked for in every machine.
const MAX_SEARCH_LENGTH: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MachineParameters {
    /// Only machines in this state.
    state: Option<MachineState>,
    /// Only machines at this revision.
    revision: Option<Revision>,
    /// Only machines that are in the serving set, or only those that are not.
    serving: Option<bool>,
    /// Words that must all occur, in any case, in a machine's ids, member, revision, address, type,
    /// node or labels.
    #[serde(default)]
    #[schemars(length(max = MAX_SEARCH_LENGTH))]
    search: String,
    /// How many to pass over.
    #[serde(default)]
    offset: usize,
    /// How many to give at most.
    #[schemars(range(min = 1, max = MAX_LIMIT), extend("default" = DEFAULT_LIMIT))]
    limit: Option<usize>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct MachinePage {
    /// How many machines pass the filters, on all pages.
    matching: usize,
    machines: Vec<MachineStatus>,
    /// How many of the whole group are in its serving set.
    serving: usize,
    /// Counts for the whole group, without zeros.
    states: BTreeMap<MachineState, usize>,
    /// Counts for the whole group.
    revisions: BTreeMap<Revision, usize>,
}

pub async fn page(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    Path(group): Path<GroupName>,
    Query(asked): Query<MachineParameters>,
) -> Result<Json<MachinePage>, ApiError> {
    let limit = asked.limit.unwrap_or(DEFAULT_LIMIT);
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(ApiError::new(ErrorCode::BadRequest, format!("limit must be from 1 to {MAX_LIMIT}")));
    }
    if asked.search.chars().count() > MAX_SEARCH_LENGTH {
        let message = format!("search may have at most {MAX_SEARCH_LENGTH} characters");
        return Err(ApiError::new(ErrorCode::BadRequest, message));
    }
    let query = StatusQuery::whole(group.clone());
    let reading = host.status.read(&query).await?;
    let select = move || {
        let found = reading.status.groups.iter().find(|it| it.name == group);
        let page = select(found.map_or(&[], |group| &group.machines), &asked, limit);
        Json(MachinePage {
            machines: page.machines.shown_to(&caller.view(), &host.policies.current()),
            ..page
        })
    };
    tokio::task::spawn_blocking(select).await.map_err(ApiError::internal)
}

fn select(machines: &[MachineStatus], asked: &MachineParameters, limit: usize) -> MachinePage {
    let mut page = MachinePage::default();
    for machine in machines {
        page.serving += usize::from(machine.serving);
        *page.states.entry(machine.state).or_default() += 1;
        *page.revisions.entry(machine.revision.clone()).or_default() += 1;
    }
    let search = asked.search.to_lowercase();
    let words: Vec<_> = search.split_whitespace().collect();
    let mut matching: Vec<_> = machines
        .iter()
        .filter(|it| asked.state.is_none_or(|state| it.state == state))
        .filter(|it| asked.revision.as_ref().is_none_or(|revision| it.revision == *revision))
        .filter(|it| asked.serving.is_none_or(|serving| it.serving == serving))
        .filter(|it| words.is_empty() || has_words(it, &words))
        .collect();
    // By nothing that changes, so that a machine keeps its place.
    matching.sort_by_key(|it| (&it.member, it.launched_at, &it.id));
    page.matching = matching.len();
    page.machines = matching.into_iter().skip(asked.offset).take(limit).cloned().collect();
    page
}

fn has_words(machine: &MachineStatus, words: &[&str]) -> bool {
    let address = machine.address();
    let names = [
        Some(machine.id.as_str()),
        Some(machine.revision.as_str()),
        machine.backend_id.as_ref().map(|it| it.as_str()),
        machine.member.as_ref().map(|it| it.as_str()),
        machine.machine_type.as_ref().map(|it| it.as_str()),
        machine.node.as_ref().map(|it| it.as_str()),
        address.as_deref(),
    ];
    let names = names.into_iter().flatten().flat_map(|name| [name, " "]);
    let labels = machine.labels.iter().flat_map(|(key, value)| [key.as_str(), "=", value, " "]);
    let text = names.chain(labels).collect::<String>().to_lowercase();
    words.iter().all(|word| text.contains(word))
}
