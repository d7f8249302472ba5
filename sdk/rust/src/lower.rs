//! From the SDK's types to the generated ones.

use serde_json::json;

use crate::bindings::{autoscale, lifetime, policy, self_update, types as wit, update};
use crate::*;

fn pairs(labels: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Vec<wit::Pair> {
    labels.into_iter().map(|(key, value)| wit::Pair { key: key.into(), value: value.into() }).collect()
}

fn indexes(positions: Vec<Position>) -> Vec<u32> {
    positions.into_iter().map(|position| position.0).collect()
}

fn split<V>(reply: Reply<V>) -> (V, wit::Notes) {
    let notes = wit::Notes {
        message: reply.message,
        state: reply.state.map(|state| state.to_string()),
        wake_after: reply.wake_after.map(Duration::as_millis),
        attributes: pairs(reply.attributes),
    };
    (reply.verdict, notes)
}

pub(crate) fn manifest(manifest: Manifest) -> policy::Manifest {
    let owned = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
    policy::Manifest {
        version: manifest.version.into(),
        description: manifest.description.into(),
        priority: manifest.priority,
        serial: manifest.serial,
        timeout: manifest.timeout.map(Duration::as_millis),
        on_failure: match manifest.on_failure {
            OnFailure::Block => policy::OnFailure::Block,
            OnFailure::Ignore => policy::OnFailure::Ignore,
        },
        scope: match manifest.scope {
            Scope::All => policy::Scope::All,
            Scope::Named => policy::Scope::Named,
        },
        grants: owned(manifest.grants),
        signals: owned(manifest.signals),
        attributes: pairs(manifest.attributes.iter().copied()),
    }
}

pub(crate) fn assessment(assessment: Assessment) -> update::Assessment {
    let (stance, notes) = split(assessment);
    let stance = match stance {
        Stance::Abstain => update::Stance::Abstain,
        Stance::TakePart => update::Stance::TakePart,
        Stance::Claim(fields) => update::Stance::Claim(fields),
        Stance::Defer => update::Stance::Defer,
    };
    update::Assessment { stance, notes }
}

/// An effect's kind and its details.
pub(crate) fn request(request: Request) -> (String, Value) {
    match request {
        Request::Exec(Exec { command, env, stdin }) => {
            ("exec".into(), json!({"command": command, "env": env, "stdin": stdin}))
        }
        Request::Http(Http { method, url, headers, body, json }) => {
            let mut request = json!({"url": url, "headers": headers});
            for (key, value) in
                [("method", method.map(Value::from)), ("body", body.map(Value::from)), ("json", json)]
            {
                if let Some(value) = value {
                    request[key] = value;
                }
            }
            ("http".into(), request)
        }
        Request::Label { set, remove } => ("label".into(), json!({"set": set, "remove": remove})),
        Request::Cordon => ("cordon".into(), json!({})),
        Request::Drain => ("drain".into(), json!({})),
        Request::Other { kind, request } => (kind, request),
    }
}

fn effect(effect: Effect) -> update::Effect {
    let (kind, request) = request(effect.request);
    update::Effect { kind, request: request.to_string(), timeout: effect.timeout.map(Duration::as_millis) }
}

pub(crate) fn step(step: Step) -> update::Step {
    let (progress, notes) = split(step);
    let progress = match progress {
        Progress::Done => update::Progress::Done,
        Progress::Pending(effects) => update::Progress::Pending(effects.into_iter().map(effect).collect()),
        Progress::Failed => update::Progress::Failed,
    };
    update::Step { progress, notes }
}

/// Each interface has its own `answer` and `verdict`, which differ only in the proposal.
macro_rules! answer {
    ($interface:ident, $answer:ident, |$proposal:ident| $lowered:expr) => {{
        let (verdict, notes) = split($answer);
        let verdict = match verdict {
            Verdict::Keep => $interface::Verdict::Keep,
            Verdict::Amend($proposal) => $interface::Verdict::Amend($lowered),
            Verdict::Pending => $interface::Verdict::Pending,
        };
        $interface::Answer { verdict, notes }
    }};
}

pub(crate) fn ordering(answer: Answer<Ordering>) -> self_update::Answer {
    answer!(self_update, answer, |ordering| self_update::Ordering {
        queue: indexes(ordering.queue),
        own_machine: match ordering.own_machine {
            OwnMachine::HandOver => self_update::OwnMachine::HandOver,
            OwnMachine::Wait => self_update::OwnMachine::Wait,
            OwnMachine::Exempt => self_update::OwnMachine::Exempt,
        },
        successor: ordering.successor,
        attributes: pairs(ordering.attributes),
    })
}

pub(crate) fn expiry(answer: Answer<Expiry>) -> lifetime::Answer {
    answer!(lifetime, answer, |expiry| lifetime::Expiry {
        overdue: indexes(expiry.overdue),
        rotate: expiry.rotate,
        attributes: pairs(expiry.attributes),
    })
}

pub(crate) fn scaling(answer: Answer<Scaling>) -> autoscale::Answer {
    answer!(autoscale, answer, |scaling| autoscale::Scaling {
        target: scaling.target,
        launch: scaling.launch,
        activate: scaling.activate,
        park: scaling.park,
        terminate: scaling.terminate,
        parking: scaling.parking.map(|parking| match parking {
            Parking::Label { key, active, parked } => {
                autoscale::Parking::Label(autoscale::ParkingLabel { key, active, parked })
            }
            Parking::Drain => autoscale::Parking::Drain,
        }),
        claimed: scaling.claimed,
        unplaceable: (scaling.unplaceable.into_iter())
            .map(|Unplaceable { task, reason }| autoscale::Unplaceable { task, reason })
            .collect(),
        attributes: pairs(
            (scaling.attributes.into_iter())
                .chain((scaling.at_least > 0).then(|| ("at_least".into(), scaling.at_least.to_string())))
                .chain((!scaling.close.is_empty()).then(|| ("close".into(), scaling.close.join(" ")))),
        ),
    })
}
