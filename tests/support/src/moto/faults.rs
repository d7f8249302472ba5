//! What a test can make the proxy do.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

/// What happens to one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Nothing. It lets a later fault in the queue hit a later call.
    Pass,
    /// The call has its effect, and the connection breaks.
    LoseReply,
    /// The call has its effect, and the reply takes this long.
    SlowReply(Duration),
    /// The call has no effect, and gets `RequestLimitExceeded`.
    Throttle,
    /// The call has no effect, and gets this status and error code.
    Error(u16, &'static str),
}

/// The proxy's behaviour, which a test may change at any time. By default there is no fault.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    /// By action, such as `RunInstances`: the faults of its next calls, one each.
    pub next: BTreeMap<&'static str, VecDeque<Fault>>,
    /// By action: the fault of all its other calls.
    pub always: BTreeMap<&'static str, Fault>,
    /// Listings give one instance a page, with an empty page before each.
    pub empty_pages: bool,
    /// Whether each new instance exists, for the calls that would next show or touch it in turn:
    /// `[false, true, false]` is late and then flickers. After these it exists.
    pub visibility: Vec<bool>,
    /// New instances are added to `hidden`.
    pub hide_new: bool,
    /// The ids of instances that reads and terminations do not find.
    pub hidden: BTreeSet<String>,
    /// Launches get `InsufficientInstanceCapacity` for these types and subnets. `*` is any.
    pub no_capacity: Vec<(String, String)>,
    /// So do all launches of Spot instances.
    pub no_spot: bool,
    /// Launches in these subnets are accepted, and end with `Server.InsufficientInstanceCapacity`.
    pub overbooked: BTreeSet<String>,
    /// While this subnet's zone is down, only reads that name other zones' instances succeed.
    pub zone_down: Option<String>,
    /// The size of the bucket for launches, and how many tokens it gets in a second.
    pub launch_bucket: Option<(f64, f64)>,
    /// By id: the state that an instance shows in place of moto's, and the code of the reason for it.
    pub states: BTreeMap<String, (&'static str, &'static str)>,
    /// By id: the status code of an instance's Spot request.
    pub spot_codes: BTreeMap<String, &'static str>,
    /// By id: the code, description and time of an instance's scheduled event.
    pub events: BTreeMap<String, [String; 3]>,
    /// What Parameter Store holds.
    pub parameters: BTreeMap<String, String>,
}

impl Faults {
    /// Adds faults for the next calls of an action.
    pub fn queue(&mut self, action: &'static str, faults: impl IntoIterator<Item = Fault>) {
        self.next.entry(action).or_default().extend(faults);
    }

    pub(super) fn take(&mut self, action: &str) -> Fault {
        let queued = self.next.get_mut(action).and_then(VecDeque::pop_front);
        queued.or_else(|| self.always.get(action).copied()).unwrap_or(Fault::Pass)
    }

    pub(super) fn has_capacity(&self, instance_type: &str, subnet: &str) -> bool {
        let covers = |pattern: &str, name: &str| pattern == "*" || pattern == name;
        !self.no_capacity.iter().any(|full| covers(&full.0, instance_type) && covers(&full.1, subnet))
    }
}
