//! What a guest returned, as the model has it.

use reeve_model::ids::MachineId;
use reeve_model::policy::{
    Answer, Expiry, Fleet, Ordering, OwnMachine, Parking, Progress, Reply, Scaling, Stance, Unplaceable,
    Verdict,
};

use super::{autoscale, lifetime, self_update, types, update};
use crate::answer::{self, Checked, invalid, name, names};
use crate::text::one_line;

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
    answer::reply(answer, &notes.message, notes.state.as_deref(), notes.wake_after)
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
        update::Progress::Pending(effects) => Progress::Pending(answer::effects(effects, |it| {
            answer::effect(it.kind, &it.request, it.timeout)
        })?),
    })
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
    let attribute = |scaling: &autoscale::Scaling, key: &str| {
        scaling.attributes.iter().find(|it| it.key == key).map(|it| it.value.clone())
    };
    let count =
        |text: String| text.parse().map_err(|_| invalid(format!("`at_least` is {text:?}, not a count")));
    let ids = |text: String| names(text.split_whitespace().map(String::from).collect());
    Ok(match verdict {
        autoscale::Verdict::Keep => Verdict::Keep,
        autoscale::Verdict::Pending => Verdict::Pending,
        autoscale::Verdict::Amend(returned) => Verdict::Amend(Scaling {
            target: returned.target,
            at_least: attribute(&returned, "at_least").map_or(Ok(0), count)?,
            close: attribute(&returned, "close").map_or(Ok(Vec::new()), ids)?,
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
