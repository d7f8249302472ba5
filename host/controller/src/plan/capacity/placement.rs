//! Choosing the type and the subnet of a launch.

use std::collections::BTreeMap;

use reeve_model::ids::TypeName;
use reeve_model::ports::backend::Placement;

use crate::plan::notes::Wait;
use crate::plan::pass::Pass;
use crate::state::{FIRST_BACKOFF, Retry, Slot, TemplateKey, placements};

/// The first type that has capacity, in the subnet that has the fewest machines.
pub fn place(
    pass: &mut Pass,
    key: TemplateKey,
    wanted: Option<TypeName>,
    replacing: Option<Slot>,
) -> Option<Placement> {
    let (group, now) = (&pass.group, pass.now.wall);
    let Some(Ok(offer)) = group.memory.offers.get(&key) else {
        pass.group.memory_mut().offers.entry(key).or_insert_with(|| Err(Retry::default()));
        return None;
    };
    let mut placements = placements(offer);
    if placements.len() > 1 {
        let mut used = BTreeMap::<_, u32>::new();
        for (_, machine) in
            group.machines.iter().filter(|(slot, it)| it.is_staying() && Some(*slot) != replacing)
        {
            *used.entry(&machine.placement().subnet).or_default() += 1;
        }
        placements.sort_by_key(|it| {
            let preference = offer.types.iter().position(|kind| Some(&kind.name) == it.machine_type.as_ref());
            (it.machine_type != wanted, preference, used.get(&it.subnet).copied())
        });
    }
    if let Some(found) =
        placements.into_iter().find(|placement| group.record.shortage(placement, now).is_none())
    {
        return Some(found);
    }
    let missing = group.record.target().saturating_sub(group.counts().staying).max(1);
    if let Some(soonest) = group.record.shortages().iter().map(|shortage| shortage.timer.remaining(now)).min()
    {
        pass.wake_in(soonest.max(FIRST_BACKOFF));
    }
    pass.notes.wait(Wait::Capacity(missing));
    None
}
