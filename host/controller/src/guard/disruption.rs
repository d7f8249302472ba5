//! Beginning a disruption, and taking its machine out of service.

use reeve_model::policy::Reason;

use super::budget::{check_begin, check_take, may_surge};
use super::consent::lacks_consent;
use super::own_machine::check_not_own;
use super::permit::PERMIT;
use super::protection::{check_protection, may_have_work};
use super::refusal::{Refusal, require};
use super::repair::{Evidence, Repair, check_outlasted, check_repair};
use super::rules::Guard;
use crate::state::{Disruption, Editor, Machine, Method, SETTLE, Slot, Step};

/// Records a disruption, and the launch of its successor if it has one. A repair needs `evidence`.
pub fn begin_disruption(
    group: &mut Editor,
    guard: Guard,
    slot: Slot,
    draft: Disruption,
    successor: Option<Machine>,
    evidence: Option<&Evidence>,
) -> Result<(), Refusal> {
    let (machine, surges) = (&group[slot], successor.is_some());
    require(machine.is_undisturbed(), Refusal::Disrupted)?;
    check_protection(guard, machine)?;
    if draft.reason().is_voluntary() {
        require(!guard.lacks_policy, Refusal::NoConsent)?;
        match surges {
            true => require(may_surge(group, guard), Refusal::NoSurge)?,
            false => check_begin(group, guard, slot, draft.method())?,
        }
    } else {
        let repair = check_repair(group, guard, evidence.ok_or(Refusal::Unearned)?, slot)?;
        require(surges == (repair == Repair::Surge), Refusal::Unearned)?;
        require(surges || !lacks_consent(guard, machine), Refusal::NoConsent)?;
    }
    let step = match () {
        () if surges => Step::Surge,
        () if draft.reason() == Reason::ScaleIn && machine.node().is_some() => Step::Closing,
        () => Step::Chain,
    };
    let (free, id) = (!surges && machine.is_out_of_service(), successor.as_ref().map(|it| it.id().clone()));
    successor.into_iter().for_each(|successor| _ = group.add(successor));
    group.edit(slot, |machine| {
        machine.begin_disruption(PERMIT, draft.starting(step, id, free, guard.lacks_policy))
    });
    Ok(())
}

/// Whether the successor has proved itself, and the rest of the group can spare the machine.
pub fn check_surge_end(group: &Editor, guard: Guard, slot: Slot) -> Result<(), Refusal> {
    let (machine, disruption) = (&group[slot], group.disruption(slot));
    if machine.interrupted() || (machine.observed.unhealthy && machine.is_forced()) {
        return Ok(());
    }
    let Some(successor) = group.successor(slot).map(|it| &group[it]).filter(|it| it.is_in_service()) else {
        let unhealthy = machine.observed.unhealthy.then(|| machine.id().clone());
        return Err(Refusal::Successor {
            successor: disruption.successor().cloned().unwrap_or_default(),
            unhealthy,
        });
    };
    if !disruption.reason().is_voluntary() {
        check_outlasted(group, guard, successor)?;
    }
    if machine.is_urgent() { Ok(()) } else { check_take(group, guard, slot, Method::Replace) }
}

/// Ends the step before a machine's chain.
pub fn start_chain(group: &mut Editor, guard: Guard, slot: Slot) -> Result<(), Refusal> {
    let machine = &group[slot];
    check_not_own(machine)?;
    match machine.disruption().ok_or(Refusal::NotDisrupted)?.step() {
        Step::Chain => return Ok(()),
        Step::Surge => check_surge_end(group, guard, slot)?,
        Step::Closing => {
            let is_empty =
                group.nodes().has_been_closed(machine, SETTLE) && !may_have_work(group, guard, slot);
            require(is_empty, Refusal::MayHaveWork)?;
        }
    }
    let free = machine.is_out_of_service();
    group.edit(slot, |machine| machine.start_chain(PERMIT, free));
    Ok(())
}
