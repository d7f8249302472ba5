//! A revision is one image. A table names it by a tag or a parameter, which can move, so the image
//! that the first machine got is recorded, and later launches ask for that.

use reeve_model::event::EventKind;
use reeve_model::placeholders::names_in_json;
use reeve_model::ports::backend::Instance;

use crate::plan::pass::Pass;
use crate::state::Slot;

/// `is_new` says that the machine has just been launched. It has another image only if the recorded
/// one could not be had.
pub fn record_image(pass: &mut Pass, slot: Slot, instance: &Instance, is_new: bool) {
    let (group, machine) = (&pass.group, &pass.group[slot]);
    // After an adoption or an update in place, a machine does not show what its revision launches.
    let shows_revision =
        !machine.adopted() && instance.marks.as_ref().is_some_and(|it| it.revision == *machine.revision());
    let Some(image) = instance.image.as_ref().filter(|_| shows_revision) else { return };
    let key = group.template_key(machine.revision(), machine.member());
    let recorded = group.record.image(&key).cloned();
    if recorded.as_ref().is_some_and(|recorded| recorded == image || !is_new) {
        return;
    }
    if group.table(&key.0, key.1.as_ref()).get("image").is_some_and(|it| !names_in_json(it).is_empty()) {
        return;
    }
    if let Some(before) = recorded {
        let message =
            format!("it has the image {image}, where earlier machines of revision {} had {before}", key.0);
        pass.event(EventKind::Launched, Some(slot), message);
    }
    pass.group.record_mut().set_image(&key, image.clone());
}
