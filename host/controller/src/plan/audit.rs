//! Holding the finished plan to the guard's audit.

use super::io::{Action, Lane, Work};
use super::notes::Warning;
use super::pass::Pass;
use crate::guard;

/// Drops the calls that fail the audit. All else goes ahead, so that a bug cannot freeze the group.
pub fn drop_harmful_actions(pass: &mut Pass) {
    for action in std::mem::take(&mut pass.out.actions) {
        if let Action::Machine(slot, work) = &action
            && let Work::Guarded(approved) = &**work
            && let Err(failure) = guard::audit(&pass.group, pass.guard, *slot, approved)
        {
            assert!(!pass.cluster.settings.panics_on_failed_audit, "the plan fails its audit: {failure}");
            tracing::error!("the plan fails its audit: {failure}");
            pass.notes.warnings.push_shared(Warning::AuditFailed(failure));
            if pass.group.machines.get(*slot).is_some() {
                let observed = pass.group.observed_mut(*slot);
                let retry = if work.lane() == Lane::Node {
                    &mut observed.node_mut().write
                } else {
                    &mut observed.backend
                };
                retry.in_flight = false;
            }
        } else {
            pass.out.actions.push(action);
        }
    }
}

#[cfg(test)]
mod tests {
    use reeve_model::spec::{BackendKind, GroupSpec};
    use reeve_model::time::Now;

    use super::super::io::ClusterView;
    use super::*;
    use crate::guard::{AuditFailure, Cause};
    use crate::state::{Group, Machine};

    #[test]
    fn a_live_host_drops_a_call_that_fails_the_audit_and_keeps_the_rest() {
        let now = Now { wall: Default::default(), moment: Default::default() };
        let spec = GroupSpec::new("web".into(), BackendKind::Process, 2);
        let (mut group, cluster) = (Group::empty(spec), ClusterView::default());
        let mut pass = Pass::new(&mut group, &cluster, now, 0);
        pass.group.memory_mut().listed = true;
        let launch =
            |id: &str| Machine::to_launch(id.into(), Default::default(), None, Default::default(), now.wall);
        let [retired, live] = ["a", "b"].map(|id| pass.group.add(launch(id)));
        guard::retire(&mut pass.group, pass.guard, retired, Cause::LaunchRefused).unwrap();
        for slot in [live, retired] {
            let call = guard::terminate(&pass.group, pass.guard, retired, || false).unwrap();
            pass.group.observed_mut(slot).backend.in_flight = true;
            pass.start(slot, Work::Guarded(call));
        }

        drop_harmful_actions(&mut pass);

        assert!(matches!(pass.out.actions[..], [Action::Machine(slot, _)] if slot == retired));
        assert_eq!(pass.notes.warnings.items, [Warning::AuditFailed(AuditFailure::WrongSubject)]);
        assert!(!pass.group[live].observed.backend.in_flight);
    }
}
