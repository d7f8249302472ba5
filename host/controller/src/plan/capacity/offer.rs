//! What the backend offers for a `[machine]` table.

use reeve_model::ports::backend::Placement;

use crate::plan::pass::Pass;
use crate::state::{Retry, TemplateKey, placements};

/// Every type in every subnet. `None` until the backend has said what it offers.
pub fn choices(pass: &mut Pass, key: &TemplateKey) -> Option<Vec<Placement>> {
    let offer = pass.group.memory_mut().offers.entry(key.clone()).or_insert_with(|| Err(Retry::default()));
    offer.as_ref().ok().map(placements)
}
