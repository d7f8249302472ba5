//! All that a leader knows of one group: what is stored, and what it has seen for itself.

mod head;
mod machine;
mod machines;
mod memory;
mod reported;
mod seen;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use head::*;
pub use machine::*;
pub use machines::*;
pub use memory::*;
use reeve_model::ids::{MemberName, Revision};
use reeve_model::spec::Health;
use reeve_model::template::{self, Change, Template};
pub use reported::*;
pub use seen::*;

#[derive(Clone)]
pub struct Group {
    pub head: Head,
    /// The content of each revision in `head.revisions`.
    pub templates: BTreeMap<Revision, Arc<Template>>,
    pub machines: Machines,
    pub memory: Memory,
}

impl Group {
    pub fn new(head: Head) -> Self {
        Self { head, templates: BTreeMap::new(), machines: Machines::default(), memory: Memory::default() }
    }

    /// The health check for machines of a revision. Old machines keep the check that they were
    /// last held to, so that a check which only the new revision passes condemns none of them.
    pub fn health(&self, revision: &Revision) -> &Health {
        self.head.revisions.get(revision).map_or(&self.head.spec.health, |known| &known.health)
    }

    /// How two revisions differ for one member. `None` if the content of either is not known, as
    /// for a machine that was taken back.
    pub fn changes(
        &self,
        from: &Revision,
        to: &Revision,
        member: Option<&MemberName>,
    ) -> Option<Vec<Change>> {
        let (before, after) = (self.templates.get(from)?, self.templates.get(to)?);
        Some(template::changes(&before.for_member(member), &after.for_member(member)))
    }
}
