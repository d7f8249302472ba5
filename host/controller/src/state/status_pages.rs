//! The status of each machine, as readers were last given it.

use std::collections::BTreeMap;
use std::sync::Arc;

use reeve_model::ids::Revision;
use reeve_model::status::MachineStatus;

use super::machines::{Entry, Machines, Slot};

const SLOTS_IN_PAGE: u64 = 64;

/// It is kept in pages, which one report shares with the next unless they change. So a large group
/// is not held twice while a pass reports on it.
#[derive(Clone, Default)]
pub struct StatusPages(BTreeMap<u64, Arc<[MachineStatus]>>);

impl StatusPages {
    /// The report that follows this one, for a group at `revision`.
    pub fn next(
        &self,
        machines: &Machines,
        revision: &Revision,
        status: impl Fn(&Entry) -> MachineStatus,
    ) -> Self {
        let (mut slots, mut pages) = (machines.slots(revision).peekable(), Vec::new());
        while let Some(&(first, _)) = slots.peek() {
            let number = first.0 / SLOTS_IN_PAGE;
            let (mut last, mut is_quiet) = (first, true);
            while let Some((slot, quiet)) = slots.next_if(|(slot, _)| slot.0 / SLOTS_IN_PAGE == number) {
                (last, is_quiet) = (slot, is_quiet && quiet);
            }
            let fresh = || machines.range(first, Slot(last.0.saturating_add(1))).map(|(_, it)| status(it));
            let page = match self.0.get(&number) {
                Some(before) if is_quiet => {
                    debug_assert!(fresh().eq(before.iter().cloned()), "a quiet machine has changed");
                    before.clone()
                }
                before => {
                    let page: Vec<_> = fresh().collect();
                    before.filter(|before| ***before == *page).cloned().unwrap_or_else(|| page.into())
                }
            };
            pages.push((number, page));
        }
        Self(pages.into_iter().collect())
    }

    pub fn count(&self) -> usize {
        self.0.values().map(|page| page.len()).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = &MachineStatus> {
        self.0.values().flat_map(|page| page.iter())
    }
}
