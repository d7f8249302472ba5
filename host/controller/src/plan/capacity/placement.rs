//! Choosing the type and the subnet of a launch, and keeping away from those that fail.

use std::collections::BTreeMap;
use std::time::Duration;

use reeve_model::ids::TypeName;
use reeve_model::ports::backend::Placement;

use super::offer::choices;
use super::spot;
use crate::plan::notes::Wait;
use crate::plan::pass::Pass;
use crate::state::{FIRST_BACKOFF, Slot, TemplateKey, doubled};

/// For how long a placement comes last after one failure there, and after many.
const FIRST_AVOIDANCE: Duration = Duration::from_secs(180);
const LONGEST_AVOIDANCE: Duration = Duration::from_secs(1800);

/// The first type that has capacity, in the subnet that has the fewest machines. A placement that
/// has lately failed is taken only if all others have failed as often.
pub fn place(
    pass: &mut Pass,
    key: TemplateKey,
    wanted: Option<TypeName>,
    replacing: Option<Slot>,
) -> Option<Placement> {
    let choices = choices(pass, &key)?;
    let (group, now) = (&pass.group, pass.now);
    let mut used = BTreeMap::<_, u32>::new();
    if choices.len() > 1 {
        for (_, machine) in
            group.machines.iter().filter(|(slot, it)| it.is_staying() && Some(*slot) != replacing)
        {
            *used.entry(&machine.placement().subnet).or_default() += 1;
        }
    }
    let best = |candidates: Vec<Placement>| {
        candidates.into_iter().filter(|it| group.record.shortage(it, now.wall).is_none()).min_by_key(|it| {
            let avoided = group.memory.avoided.get(it).filter(|avoided| avoided.until > now.moment);
            let preference = choices.iter().position(|choice| choice.machine_type == it.machine_type);
            (
                avoided.map(|it| it.failures),
                it.machine_type != wanted,
                preference,
                used.get(&it.subnet).copied(),
            )
        })
    };
    if let Some(found) = spot::in_order(group, &key, &choices, replacing).into_iter().find_map(best) {
        return Some(found);
    }
    let missing = group.record.target().saturating_sub(group.counts().staying).max(1);
    let remaining = group.record.shortages().iter().map(|shortage| shortage.timer.remaining(now.wall));
    let soonest = remaining.filter(|left| !left.is_zero()).min().unwrap_or_default();
    pass.wake_in(soonest.max(FIRST_BACKOFF));
    pass.notes.wait(Wait::Capacity(missing));
    None
}

/// Takes note that a launch or a new machine has failed, which may be due to where it was placed.
pub fn avoid_placement(pass: &mut Pass, slot: Slot) {
    let (placement, now) = (pass.group[slot].placement().clone(), pass.now.moment);
    let avoided = pass.group.memory_mut().avoided.entry(placement).or_default();
    avoided.until = now + doubled(FIRST_AVOIDANCE, avoided.failures, LONGEST_AVOIDANCE);
    avoided.failures = avoided.failures.saturating_add(1);
}
