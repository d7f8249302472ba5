//! What a guest returned, checked for form. Whether it may be done is for the guard to say.

use std::time::Duration;

use reeve_model::effect::{Effect, MAX_EFFECTS};
use reeve_model::ids::MachineId;
use reeve_model::input::{MAX_NESTING, from_table};
use reeve_model::policy::{
    Answer, Expiry, FailureKind, Fleet, MAX_POLICY_STATE, Ordering, OwnMachine, Parking, PolicyFailure,
    Progress, Reply, Scaling, Stance, Unplaceable, Verdict,
};
use reeve_model::time::MAX_DURATION;
use serde_json::Value;

use super::{autoscale, lifetime, self_update, types, update};
use crate::limits::{MAX_EFFECT_REQUEST, MAX_NAME};
use crate::text::one_line;

type Checked<T> = Result<T, PolicyFailure>;

fn invalid(message: String) -> PolicyFailure {
    PolicyFailure::new(FailureKind::InvalidAnswer, one_line(&message))
}

fn check_limit(what: &str, amount: usize, unit: &str, limit: usize) -> Checked<()> {
    match amount > limit {
        true => Err(PolicyFailure::new(
            FailureKind::Limit,
            format!("{what} has {amount} {unit}; the limit is {limit}"),
        )),
        false => Ok(()),
    }
}

fn span(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds).min(MAX_DURATION)
}

/// The value ends up inside a stored record, which could not be read back if it nested too deep.
fn json(what: &str, text: &str, limit: usize) -> Checked<Value> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(table) => 1 + table.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    check_limit(what, text.len(), "bytes", limit)?;
    let value =
        serde_json::from_str(text).map_err(|error| invalid(format!("{what} is not JSON: {error}")))?;
    check_limit(what, depth(&value), "levels", MAX_NESTING)?;
    Ok(value)
}

fn name<T: From<String>>(name: String) -> Checked<T> {
    check_limit("a name in its answer", name.len(), "bytes", MAX_NAME).map(|()| name.into())
}

fn names<T: From<String>>(names: Vec<String>) -> Checked<Vec<T>> {
    names.into_iter().map(name).collect()
}

/// The machines at these positions, each once.
fn machines_at(field: &str, positions: &[u32], fleet: &Fleet) -> Checked<Vec<MachineId>> {
    let count = fleet.machines.len();
    let (mut seen, mut ids) = (vec![false; count], Vec::with_capacity(positions.len().min(count)));
    for position in positions.iter().map(|position| *position as usize) {
        let machine = fleet.machines.get(position).ok_or_else(|| {
            invalid(format!("`{field}` has the position {position}, but the fleet has {count} machines"))
        })?;
        if !std::mem::replace(&mut seen[position], true) {
            ids.push(machine.id.clone());
        }
    }
    Ok(ids)
}

pub fn reply(answer: Answer, notes: types::Notes) -> Checked<Reply> {
    Ok(Reply {
        answer,
        message: one_line(&notes.message),
        state: notes.state.map(|state| json("its state", &state, MAX_POLICY_STATE)).transpose()?,
        wake_after: notes.wake_after.map(span),
    })
}

pub fn stance(stance: update::Stance) -> Checked<Stance> {
    Ok(match stance {
        update::Stance::Abstain => Stance::Abstain,
        update::Stance::TakePart => Stance::TakePart,
        update::Stance::Claim(fields) => Stance::Claim(names(fields)?),
        update::Stance::Defer => Stance::Defer,
    })
}

pub fn progress(progress: update::Progress) -> Checked<Progress> {
    Ok(match progress {
        update::Progress::Done => Progress::Done,
        update::Progress::Failed => Progress::Failed,
        update::Progress::Pending(effects) => {
            check_limit("its answer", effects.len(), "effects", MAX_EFFECTS)?;
            Progress::Pending(effects.into_iter().map(effect).collect::<Checked<_>>()?)
        }
    })
}

fn effect(effect: update::Effect) -> Checked<Effect> {
    let kind: String = name(effect.kind)?;
    let details = json("an effect's request", &effect.request, MAX_EFFECT_REQUEST)?;
    let request = from_table(&[(kind.clone(), details)].into_iter().collect())
        .map_err(|error| invalid(format!("the effect `{kind}` cannot be run: {error}")))?;
    Ok(Effect { request, timeout: effect.timeout.map(span) })
}

pub fn ordering(verdict: self_update::Verdict, fleet: &Fleet) -> Checked<Verdict<Ordering>> {
    Ok(match verdict {
        self_update::Verdict::Keep => Verdict::Keep,
        self_update::Verdict::Pending => Verdict::Pending,
        self_update::Verdict::Amend(returned) => Verdict::Amend(Ordering {
            queue: machines_at("queue", &returned.queue, fleet)?,
            own_machine: match returned.own_machine {
                self_update::OwnMachine::HandOver => OwnMachine::HandOver,
                self_update::OwnMachine::Wait => OwnMachine::Wait,
                self_update::OwnMachine::Exempt => OwnMachine::Exempt,
            },
            successor: returned.successor.map(name).transpose()?,
        }),
    })
}

pub fn expiry(verdict: lifetime::Verdict, fleet: &Fleet) -> Checked<Verdict<Expiry>> {
    Ok(match verdict {
        lifetime::Verdict::Keep => Verdict::Keep,
        lifetime::Verdict::Pending => Verdict::Pending,
        lifetime::Verdict::Amend(returned) => Verdict::Amend(Expiry {
            overdue: machines_at("overdue", &returned.overdue, fleet)?,
            rotate: names(returned.rotate)?,
        }),
    })
}

pub fn scaling(verdict: autoscale::Verdict) -> Checked<Verdict<Scaling>> {
    let unplaceable =
        |it: autoscale::Unplaceable| Ok(Unplaceable { task: name(it.task)?, reason: one_line(&it.reason) });
    Ok(match verdict {
        autoscale::Verdict::Keep => Verdict::Keep,
        autoscale::Verdict::Pending => Verdict::Pending,
        autoscale::Verdict::Amend(returned) => Verdict::Amend(Scaling {
            target: returned.target,
            launch: names(returned.launch)?,
            activate: names(returned.activate)?,
            park: names(returned.park)?,
            terminate: names(returned.terminate)?,
            parking: returned.parking.map(parking).transpose()?,
            claimed: names(returned.claimed)?,
            unplaceable: returned.unplaceable.into_iter().map(unplaceable).collect::<Checked<_>>()?,
        }),
    })
}

fn parking(parking: autoscale::Parking) -> Checked<Parking> {
    Ok(match parking {
        autoscale::Parking::Drain => Parking::Drain,
        autoscale::Parking::Label(label) => {
            Parking::Label { key: name(label.key)?, active: name(label.active)?, parked: name(label.parked)? }
        }
    })
}
