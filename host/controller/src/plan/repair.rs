//! Beginning the repair of unhealthy machines, which no policy orders and no handler can put off.

use std::collections::BTreeSet;

use reeve_model::policy::Reason;

use super::Pass;
use crate::guard::{Census, Refusal};
use crate::state::{Method, Slot};

impl Pass<'_> {
    pub(super) fn begin_repairs(&mut self) {
        if self.census.ailing == 0 {
            return;
        }
        let mut unhealthy = self.group.machines.select(|it| it.seen.unhealthy && it.is_undisturbed());
        // If nothing new turns healthy, the same place is tried again and the others are spared.
        unhealthy.sort_by_key(|&slot| (self.machine(slot).verified, self.machine(slot).seen.own));
        let surplus: BTreeSet<_> = self.misfits().into_iter().collect();
        let stalled = self.count_stalled_repairs();
        for slot in unhealthy {
            let census = Census { repairs: self.census.repairs.saturating_sub(stalled), ..self.census };
            let allowed =
                self.guard.check_protection(self.machine(slot)).and(self.guard.check_repair(&census));
            if let Err(refusal) = allowed {
                self.notes.blocked |= refusal == Refusal::Protected;
                self.wait_on(slot, format_args!("it is unhealthy, but {refusal}"));
                self.refuse(Some(slot), format!("not repaired: {refusal}"));
                continue;
            }
            if !self.group.machines.has_room() {
                return;
            }
            // A successor to a manager could not be promoted while the dead one has a vote.
            let needed = self.census.staying <= self.group.head.target && !surplus.contains(&slot);
            let surge = needed && self.machine(slot).verified && !self.group.head.spec.is_managers();
            let mut assessment = self.assess(slot, Reason::Unhealthy, true);
            if !needed {
                assessment.disruption.method = Method::Remove;
            }
            self.begin(slot, assessment, surge && self.guard.may_surge(&self.census));
        }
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
