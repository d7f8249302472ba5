//! Beginning the repair of unhealthy machines, which no policy orders and no handler can put off.

use std::collections::BTreeSet;

use reeve_model::policy::Reason;
use reeve_model::ports::swarm::Voter;

use super::{Pass, count_machines};
use crate::guard::{Census, Evidence, Refusal, Repair, Rule};
use crate::state::{Entry, Method, Slot};

impl Pass<'_> {
    pub(super) fn begin_repairs(&mut self) {
        if self.census.ailing == 0 {
            return;
        }
        let mut unhealthy = self.group.machines.select(|it| it.seen.unhealthy && it.is_undisturbed());
        // If nothing new turns healthy, the same place is tried again and the others are spared.
        unhealthy.sort_by_key(|&slot| {
            let machine = self.machine(slot);
            (!machine.is_forced(), machine.has_been_verified(), machine.seen.own)
        });
        let misfits: BTreeSet<_> = self.misfits().into_iter().collect();
        let stalled = self.count_stalled_repairs();
        let evidence = Evidence::gather(self.group, &self.census, self.now.moment);
        let mut spared = 0;
        for slot in unhealthy {
            let mut census = Census { repairs: self.census.repairs.saturating_sub(stalled), ..self.census };
            let (machine, is_misfit) = (self.machine(slot), misfits.contains(&slot));
            if is_misfit {
                // No machine could take its name, so none has to prove anything.
                census.tried = u32::MAX;
            }
            let wanted = self.best_repair(machine, is_misfit);
            let allowed = (self.guard.check_protection(machine))
                .and_then(|()| self.guard.check_repair(&census, &evidence, machine, wanted));
            let repair = match allowed {
                Ok(repair) => repair,
                Err(refusal) => {
                    self.notes.blocked |= refusal == Refusal::Protected;
                    if refusal == Refusal::Unearned {
                        spared += 1;
                    } else {
                        self.wait_on(slot, format_args!("it is unhealthy, but {refusal}"));
                    }
                    self.refuse(Some(slot), format!("not repaired: {refusal}"));
                    continue;
                }
            };
            if repair == Repair::Surge && (!self.has_launch_room() || self.is_backing_off(&None)) {
                spared += 1;
                continue;
            }
            if self.lacks_consent(slot) && repair != Repair::Surge {
                continue;
            }
            if !self.group.machines.has_room() {
                break;
            }
            let mut assessment = self.assess(slot, Reason::Unhealthy, true);
            assessment.disruption.provisional = self.hold.is_some();
            if repair == Repair::Remove {
                assessment.disruption.method = Method::Remove;
            }
            spared += u32::from(!self.begin(slot, assessment, repair == Repair::Surge));
        }
        if spared > 0 {
            self.notes.blocked |= self.census.is_mostly_ailing();
            evidence.changes_at.into_iter().for_each(|moment| self.wake_at(moment));
            self.notes.headline = Some(format!(
                "repair spares {}: {}; `reeve machine replace --force ID` overrides that",
                count_machines(spared),
                Refusal::Unearned
            ));
        }
    }

    fn best_repair(&self, machine: &Entry, is_misfit: bool) -> Repair {
        let head = &self.group.head;
        // A successor to a manager could not be promoted while the dead one has a vote.
        let is_dead_manager = head.spec.is_managers()
            && self.reading().is_some()
            && self.node_of(machine).is_none_or(|node| node.voter != Some(Voter::Reachable));
        match () {
            () if is_misfit => Repair::Remove,
            () if head.spec.members.is_empty() && self.census.staying > head.target => Repair::Remove,
            () if is_dead_manager => Repair::TerminateFirst,
            () => Repair::Surge,
        }
    }

    /// Whether a policy is missing that may be a handler of this machine. If so, the status says it.
    pub(super) fn lacks_consent(&mut self, slot: Slot) -> bool {
        let machine = self.machine(slot);
        let matters = machine.served && !machine.is_forced() && self.guard.enforces(Rule::Consent);
        let Some(hold) = self.hold.clone().filter(|_| matters) else { return false };
        self.blocked_on(slot, "it is unhealthy, and is kept until all policies can be asked");
        self.notes.waiting.push_once(hold);
        true
    }

    /// Gives the handlers that were missing when a repair began their places in its chain.
    pub(super) fn complete_chain(&mut self, slot: Slot) {
        let mut chain = self.assess(slot, Reason::Unhealthy, true).disruption.chain;
        self.edit_disruption(slot, |disruption| {
            for link in std::mem::take(&mut disruption.chain) {
                match chain.iter_mut().find(|it| it.policy == link.policy) {
                    Some(place) => *place = link,
                    None => chain.push(link),
                }
            }
            (disruption.chain, disruption.provisional) = (chain, false);
        });
    }

    /// Whether a successor in service has shown that the unhealthy machine is at fault.
    pub(super) fn has_earned_repair(&mut self, slot: Slot, successor: Slot) -> bool {
        let evidence = Evidence::gather(self.group, &self.census, self.now.moment);
        let earned = !self.guard.enforces(Rule::EarnedRepair)
            || self.has_come(evidence.conclusive_at(self.machine(successor)));
        if !earned {
            self.wait_on(slot, "its successor is ready, and it may be about to recover too");
        }
        earned
    }

    /// The repairs that may be waiting for another, which must therefore not wait for them: the
    /// machine has recovered, or the leader runs on it and no host can take over.
    fn count_stalled_repairs(&self) -> u32 {
        let is_stalled = |&slot: &Slot| {
            let machine = self.machine(slot);
            let stranded = || machine.seen.own && self.heir(slot, None).is_none();
            self.disruption(slot).reason == Reason::Unhealthy && (machine.is_in_service() || stranded())
        };
        self.disrupted().into_iter().filter(is_stalled).count() as u32
    }
}
