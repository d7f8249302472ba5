//! What a chain needs from whatever it is run for.

use reeve_model::effect::EffectResult;
use reeve_model::policy::Question;

use crate::plan::pass::Pass;
use crate::state::{Editor, Link, Slot};

pub trait Owner {
    /// Says whether a handler whose turn it is may be called. If not, it has noted why.
    fn admit(&self, _: &mut Pass, _: Slot, _: &Link) -> bool {
        true
    }

    /// What a handler is asked, given the results of its last effects.
    fn question(&self, group: &Editor, slot: Slot, results: Vec<EffectResult>) -> Question;

    /// A handler has asked for effects.
    fn record_effects(&self, _: &mut Editor, _: Slot, _: &Link) {}

    /// Has the machine's node drained, and says whether it may be. If not, it has noted why.
    fn drain(&self, _: &mut Pass, _: Slot, _has_begun: bool) -> bool {
        false
    }

    /// Why the chain goes on past a handler that has failed, if it does.
    fn excuse(&self, group: &Editor, slot: Slot) -> Option<&'static str>;

    /// A handler has answered that it failed.
    fn fail(&self, pass: &mut Pass, slot: Slot, link: &Link, message: &str);
}

/// A handler's place in the chain of a machine that is known to have one.
pub(super) fn link<'a>(group: &'a Editor, slot: Slot, index: usize) -> &'a Link {
    &group[slot].chain().expect("a machine in a chain").1[index]
}
