//! The check of a policy's answer as a whole: it names only this group's machines, asks only for
//! what is granted, and fits in the store.

use reeve_model::effect::{Effect, MAX_EFFECTS, Request};
use reeve_model::placeholders::Values;
use reeve_model::policy::{Answer, MAX_POLICY_STATE, Parking, PolicyInfo, Progress, Reply};
use serde_json::json;

use crate::state::{Group, MAX_STORED_EFFECTS, Machine};

/// The most that the handlers of one machine may have stored, as JSON: state, effects and labels.
/// It keeps a page of machines within the size of a record.
const MAX_STORED: usize = 20 * 1024;

/// `subject` is the machine whose chain the policy is in, with its placeholders.
pub fn check_answer(
    group: &Group,
    policy: &PolicyInfo,
    subject: Option<(&Machine, Values)>,
    reply: &Reply,
) -> Result<(), String> {
    if reply.state.as_ref().is_some_and(|state| state.to_string().len() > MAX_POLICY_STATE) {
        return Err(format!("its state is larger than {MAX_POLICY_STATE} bytes"));
    }
    if let (Answer::Handle(Progress::Pending(effects)), Some((machine, values))) = (&reply.answer, subject) {
        check_size(policy, machine, effects, reply)?;
        effects.iter().try_for_each(|effect| effect.request.check_kind(machine.chain_kind()))?;
        return effects.iter().try_for_each(|effect| check_effect(group, policy, effect, &values));
    }
    reply.answer.check_machines(&group.record.spec().name, |id| group.machines.slot_of(id.as_str()).is_some())
}

fn check_size(
    policy: &PolicyInfo,
    machine: &Machine,
    effects: &[Effect],
    reply: &Reply,
) -> Result<(), String> {
    if effects.len() > MAX_EFFECTS {
        return Err(format!("it asks for more than {MAX_EFFECTS} effects at once"));
    }
    let links = machine.chain().into_iter().flat_map(|(_, chain)| chain.iter());
    let others: Vec<_> = links.filter(|link| *link.policy() != policy.name).collect();
    let labels: Vec<_> = effects.iter().filter(|it| matches!(it.request, Request::Label { .. })).collect();
    let is_stored = json!(effects).to_string().len() <= MAX_STORED_EFFECTS;
    let stored = if is_stored { json!(effects) } else { json!(labels) };
    if json!([stored, reply.state, others, machine.labels()]).to_string().len() > MAX_STORED {
        return Err(format!("the state and effects of this machine's handlers exceed {MAX_STORED} bytes"));
    }
    Ok(())
}

fn check_effect(group: &Group, policy: &PolicyInfo, effect: &Effect, values: &Values) -> Result<(), String> {
    policy.allow.check(&effect.request, values)?;
    let parks =
        |key: &str| matches!(group.record.parking(), Some(Parking::Label { key: own, .. }) if own == key);
    effect.request.check_labels(parks)
}
