//! A group's signals, with what its policies make of them. By convention, a policy names the signal
//! that it follows in its setting `signal`, and a gate its bounds in `min` and `max`.

use std::sync::Arc;

use reeve_model::policy::{Kind, Signal};
use reeve_model::status::{Demand, SignalStatus};

use crate::plan::pass::Pass;
use crate::plan::policies::signals;
use crate::state::{ConfiguredPolicy, Editor};

fn follower_of(group: &Editor, kind: Kind, signal: &str) -> Option<Arc<ConfiguredPolicy>> {
    let follows = |it: &Arc<ConfiguredPolicy>| it.settings.get("signal").is_some_and(|name| name == signal);
    group.memory.policies.of_kind(kind).into_iter().filter(|it| !it.is_shadow()).find(follows)
}

pub fn signal_statuses(group: &Editor) -> Vec<SignalStatus> {
    let status = |Signal { name, value, age, error }| {
        let gate = follower_of(group, Kind::Rollout, &name);
        let [min, max] = ["min", "max"].map(|key| gate.as_ref()?.settings.get(key)?.as_f64());
        SignalStatus { name, value, age_seconds: age.as_secs_f64(), error, min, max }
    };
    signals(group).into_iter().map(status).collect()
}

pub fn demand(pass: &Pass) -> Option<Demand> {
    let group = &pass.group;
    group.record.spec().max?;
    let followed =
        signals(group).into_iter().find(|it| follower_of(group, Kind::Autoscale, &it.name).is_some());
    if let Some(Signal { name, value, .. }) = followed {
        return Some(Demand { name, value: value? });
    }
    group.record.spec().swarm.as_ref()?;
    let nodes = group.machines.values().filter_map(|machine| group.nodes().of(machine));
    let tasks = nodes.map(|node| node.work().count()).sum::<usize>() + pass.cluster.offered_tasks.len();
    Some(Demand { name: "tasks".into(), value: tasks as f64 })
}
