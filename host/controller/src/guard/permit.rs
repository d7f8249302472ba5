//! The one value that unlocks the harmful transitions of the records.

use crate::state::{Guarded, PermitType};

/// Its field is private, so [`PERMIT`] is the only way to have one.
pub struct GuardsPermit(());

impl PermitType for Guarded {
    type Permit = GuardsPermit;
}

pub(super) const PERMIT: GuardsPermit = GuardsPermit(());
