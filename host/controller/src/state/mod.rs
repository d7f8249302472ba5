//! All that a leader knows of one group: what is stored, and what it has seen for itself.

mod head;
mod health;
mod machine;
mod machines;
mod memory;
mod reported;
mod seen;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use head::*;
pub use health::*;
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
        self.known(revision).map_or(&self.head.spec.health, KnownRevision::in_force)
    }

    pub fn is_on_trial(&self, revision: &Revision) -> bool {
        self.known(revision).is_some_and(KnownRevision::is_on_trial)
    }

    /// The revision whose check applies: the group's, for one that the store does not know.
    pub fn judged_as<'a>(&'a self, revision: &'a Revision) -> &'a Revision {
        if self.head.revisions.contains_key(revision) { revision } else { &self.head.revision }
    }

    fn known(&self, revision: &Revision) -> Option<&KnownRevision> {
        self.head.revisions.get(revision).or_else(|| self.head.revisions.get(&self.head.revision))
    }

    /// What a machine and its successor would both write to, at a revision that may be launched.
    pub fn exclusive_mount(&self) -> Option<&str> {
        let mut templates = [&self.head.revision].into_iter().chain(self.head.fallback());
        templates.find_map(|it| template::exclusive_mount(&self.templates.get(it)?.machine, self.head.target))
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
