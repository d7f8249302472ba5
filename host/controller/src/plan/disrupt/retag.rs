//! Giving an instance a revision that differs only in its tags. The backend writes those, so the
//! machine is not disrupted, and no handler runs.

use reeve_model::event::EventKind;
use reeve_model::ids::Revision;
use reeve_model::policy::Reason;
use reeve_model::spec::BackendKind;
use reeve_model::template::tag_of;

use crate::plan::pass::Pass;
use crate::plan::rollout;
use crate::state::{Group, Slot};

/// Whether the group's backend can change this field of a running machine.
pub fn is_tag(group: &Group, field: &str) -> bool {
    group.record.spec().backend == BackendKind::Ec2 && tag_of(field).is_some()
}

/// Has the backend write the tags in which `revision` differs from the machine's own.
pub fn want_tags_of(pass: &mut Pass, slot: Slot, revision: &Revision) {
    let (group, machine) = (&pass.group, &pass.group[slot]);
    let changes = group.changes(machine.revision(), revision, machine.member()).unwrap_or_default();
    let tags = changes.iter().filter(|it| is_tag(group, &it.field)).filter_map(|it| tag_of(&it.field));
    let tags: Vec<_> = tags.map(str::to_owned).collect();
    pass.group.edit(slot, |machine| machine.add_stale_tags(tags));
}

pub fn retag(pass: &mut Pass, slot: Slot) {
    let revision = pass.group.record.revision().clone();
    want_tags_of(pass, slot, &revision);
    rollout::carry_over_machine(pass, slot);
    pass.group.observed_mut(slot).due = None;
    let message = format!("it gets the tags of revision {revision} in place");
    pass.event(EventKind::Updated, Some(slot), message).reason = Some(Reason::Update);
    pass.wake_now();
}
