//! The status of each machine, as readers were last given it.

use std::collections::BTreeMap;
use std::sync::Arc;

use reeve_model::status::MachineStatus;

use super::machines::{Entry, Machines, Slot};

const SLOTS_IN_PAGE: u64 = 64;

/// It is kept in pages, which one report shares with the next unless they change. So a large group
/// is not held twice while a pass reports on it.
#[derive(Clone, Default)]
pub struct StatusPages(BTreeMap<u64, Arc<[MachineStatus]>>);

impl StatusPages {
    /// The report that follows this one.
    pub fn next(&self, machines: &Machines, mut status: impl FnMut(&Entry) -> MachineStatus) -> Self {
        let page_of = |(slot, _): &(Slot, &Entry)| slot.0 / SLOTS_IN_PAGE;
        let (mut machines, mut page, mut pages) = (machines.iter().peekable(), Vec::new(), Vec::new());
        while let Some(number) = machines.peek().map(page_of) {
            while let Some((_, machine)) = machines.next_if(|it| page_of(it) == number) {
                page.push(status(machine));
            }
            let unchanged = self.0.get(&number).filter(|before| ***before == *page).cloned();
            pages.push((number, unchanged.unwrap_or_else(|| page.drain(..).collect())));
            page.clear();
        }
        Self(pages.into_iter().collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &MachineStatus> {
        self.0.values().flat_map(|page| page.iter())
    }
}
