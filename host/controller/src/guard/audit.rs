//! A second look at each harmful call of a finished plan, against the records that will be committed
//! with it. It shares no reasoning with the rules, so a fault in one of those shows here.

use reeve_model::ports::swarm::Availability;
use reeve_model::spec::Role;

use super::approved::{Approved, GuardedCall};
use super::rules::Guard;
use crate::state::{Editor, Slot};

/// What is wrong with a call that the guard should never have approved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AuditFailure {
    #[error("this leader may not change the group")]
    NotManaged,
    #[error("the call names something other than the machine's record does")]
    WrongSubject,
    #[error("the machine is not retired")]
    NotRetired,
    #[error("the leader runs on the machine")]
    OwnMachine,
    #[error("the machine runs, and its node has a vote in Raft")]
    Voter,
}

pub fn audit(group: &Editor, guard: Guard, slot: Slot, approved: &Approved) -> Result<(), AuditFailure> {
    // The simulation has to see the harm that is done without a rule.
    if guard.disabled.is_some() {
        return Ok(());
    }
    let machine = group.machines.get(slot).ok_or(AuditFailure::WrongSubject)?;
    let (record, node) = (machine.node(), group.nodes().of(machine));
    let names_its_node = |id| record.is_some_and(|record| record.id() == id);
    let (is_its_own, takes, needs_retirement) = match approved.call() {
        GuardedCall::Terminate(handle) => (
            handle.machine == *machine.id() && handle.backend_id.as_ref() == machine.backend_id(),
            true,
            true,
        ),
        GuardedCall::RemoveNode(id) => (names_its_node(id), true, true),
        GuardedCall::WriteNode(id, _, spec) => {
            let demotes = spec.role == Role::Worker && node.is_some_and(|it| it.spec.role == Role::Manager);
            let drains = spec.availability == Availability::Drain
                && node.is_some_and(|it| it.spec.availability != Availability::Drain);
            let is_recorded = record.is_some_and(|it| it.pending_availability() == Some(Availability::Drain));
            (names_its_node(id), demotes || drains, demotes || (drains && !is_recorded))
        }
    };
    let is_managed = group.memory.listed && group.memory.elsewhere.is_empty() && !group.record.is_observed();
    let must_run_on = machine.observed.ended.is_none() && !group.record.destroying();
    let ends_voter =
        matches!(approved.call(), GuardedCall::Terminate(_)) && node.is_some_and(|it| it.voter.is_some());
    match () {
        () if !is_managed => Err(AuditFailure::NotManaged),
        () if !is_its_own => Err(AuditFailure::WrongSubject),
        () if needs_retirement && machine.is_live() => Err(AuditFailure::NotRetired),
        () if takes && must_run_on && machine.observed.own => Err(AuditFailure::OwnMachine),
        () if ends_voter && must_run_on => Err(AuditFailure::Voter),
        () => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use reeve_model::spec::{BackendKind, GroupSpec};
    use reeve_model::time::Now;

    use super::super::permit::PERMIT;
    use super::*;
    use crate::state::{Group, Machine};

    #[test]
    fn a_termination_passes_only_for_the_retired_machine_that_it_names() {
        let spec = GroupSpec::new("web".into(), BackendKind::Process, 2);
        let now = Now { wall: Default::default(), moment: Default::default() };
        let mut group = Group::empty(spec);
        let mut group = Editor::new(&mut group, None, now);
        let launch =
            |id: &str| Machine::to_launch(id.into(), Default::default(), None, Default::default(), now.wall);
        let [retired, live] = ["a", "b"].map(|id| group.add(launch(id)));
        group.edit(retired, |machine| machine.retire(PERMIT, None, false));
        let verdict = |group: &Editor, slot, named| {
            audit(group, Guard::default(), slot, &Approved(GuardedCall::Terminate(group.handle(named))))
        };

        assert_eq!(verdict(&group, retired, retired), Err(AuditFailure::NotManaged));
        group.memory_mut().listed = true;
        assert_eq!(verdict(&group, retired, retired), Ok(()));
        assert_eq!(verdict(&group, retired, live), Err(AuditFailure::WrongSubject));
        assert_eq!(verdict(&group, live, live), Err(AuditFailure::NotRetired));
        group.observed_mut(retired).own = true;
        assert_eq!(verdict(&group, retired, retired), Err(AuditFailure::OwnMachine));
    }
}
