//! The counts that the guard judges by.

use std::ops::{AddAssign, Mul, SubAssign};

use reeve_model::policy::Reason;

use super::disruption::{Method, Step};
use super::group::Group;
use super::machine::{Life, Requested, Stage};
use super::machines::Entry;

macro_rules! counts {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// How many of a group's machines are in each condition.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct Counts {
            $($(#[$doc])* pub $field: u32,)*
        }

        impl AddAssign for Counts {
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)*
            }
        }

        impl Mul<u32> for Counts {
            type Output = Self;

            fn mul(self, machines: u32) -> Self {
                Self { $($field: self.$field * machines,)* }
            }
        }

        impl SubAssign for Counts {
            fn sub_assign(&mut self, other: Self) {
                $(self.$field = self.$field.saturating_sub(other.$field);)*
            }
        }
    };
}

counts! {
    /// Not retired.
    live,
    /// Live, and not being replaced or removed. Launches in flight are among them.
    staying,
    /// Staying, or being replaced and not yet terminated. `max_surge` limits these.
    occupying,
    /// Live, or retired and not yet terminated. A successor needs room beside all of these.
    present,
    /// Retired without being replaced, and not yet terminated, because it is owed a departure.
    departing,
    /// Live, and not yet started.
    launching,
    /// Live and ready.
    ready,
    /// Ready and verified.
    in_service,
    /// In service, and not taken out by a disruption. `max_unavailable` keeps these up.
    available,
    /// Live, with a disruption.
    disrupted,
    /// Taken out by a disruption.
    out,
    /// Out, but in service all the same: it has recovered, and its disruption is still free.
    recovered,
    /// Out, but in service, and not yet drained or changed in place.
    undrained,
    /// Staying, and neither verified nor unhealthy yet.
    proving,
    /// Live, and never verified.
    untried,
    /// Staying, and verified at some time.
    tried,
    /// Unhealthy, or on the way there after having been verified.
    failing,
    /// Being replaced for being unhealthy.
    repairs,
    /// Named by an autoscaler for removal, and not yet disrupted.
    removals,
    /// Retired, and possibly still running.
    leaving,
    /// In the serving set, ready and undisturbed.
    serving,
    /// With an arrival under way, or retired and owed a departure.
    hooked,
}

impl Counts {
    /// What one machine adds to the counts.
    pub fn of(machine: &Entry) -> Self {
        let observed = &machine.observed;
        if let Life::Retired(retirement) = machine.life() {
            let running = observed.ended.is_none() && !retirement.lost;
            let replaced_for = retirement.replaced_for.filter(|_| running && !retirement.terminated);
            let is_present = running && !retirement.terminated && !machine.interrupted;
            return Self {
                occupying: (replaced_for.is_some() && !machine.interrupted).into(),
                present: is_present.into(),
                departing: (is_present && replaced_for.is_none() && machine.owes_departure()).into(),
                repairs: (replaced_for == Some(Reason::Unhealthy)).into(),
                leaving: running.into(),
                hooked: machine.owes_departure().into(),
                ..Self::default()
            };
        }
        let disruption = machine.disruption();
        let out = disruption.is_some_and(|it| it.step != Step::Surge);
        let in_service = machine.is_in_service();
        // Its successor cannot wait for room.
        let takes_room = !machine.interrupted || disruption.is_none();
        Self {
            live: 1,
            present: takes_room.into(),
            untried: (!machine.has_been_verified()).into(),
            tried: (machine.is_staying() && machine.has_been_verified()).into(),
            staying: machine.is_staying().into(),
            occupying: (takes_room && disruption.is_none_or(|it| it.method != Method::Remove)).into(),
            launching: (machine.stage != Stage::Started).into(),
            ready: observed.is_ready().into(),
            in_service: in_service.into(),
            available: (in_service && !out).into(),
            disrupted: disruption.is_some().into(),
            out: out.into(),
            recovered: (out && in_service && disruption.is_some_and(|it| it.free)).into(),
            undrained: (out && in_service && disruption.is_some_and(|it| !it.withdrawn())).into(),
            proving: (machine.is_staying() && !machine.verified && !machine.needs_repair()).into(),
            failing: (machine.needs_repair() || (machine.verified && observed.is_unready())).into(),
            repairs: disruption.is_some_and(|it| it.reason == Reason::Unhealthy).into(),
            removals: (machine.requested == Some(Requested::Removal) && disruption.is_none()).into(),
            departing: 0,
            leaving: 0,
            serving: machine.serves_as_before().into(),
            hooked: machine.hook_run().is_some().into(),
        }
    }

    pub fn take(group: &Group) -> Self {
        let add = |mut counts: Self, (_, machine)| {
            counts += Self::of(machine);
            counts
        };
        let one = group.machines.quiet_one(&group.record.revision).map(Self::of).unwrap_or_default();
        let counts = group.eventful().fold(one * group.count_quiet(), add);
        debug_assert_eq!(counts, group.machines.iter().fold(Self::default(), add));
        counts
    }

    /// The counts for all machines but one.
    pub fn without(mut self, machine: &Entry) -> Self {
        self -= Self::of(machine);
        self
    }

    /// Whether more than half are failing, of the live machines of which it is known how they turned out.
    pub fn is_mostly_failing(&self) -> bool {
        self.failing * 2 > self.live.saturating_sub(self.proving)
    }
}
