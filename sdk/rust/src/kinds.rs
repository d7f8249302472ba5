//! The kinds of policy.

use serde::de::DeserializeOwned;

use crate::{
    Answer, Assessment, Canaries, Checkpoint, Disruption, EffectResult, Expiry, Fleet, LifecycleEvent,
    Ordering, Ruling, Scaling, Step,
};

macro_rules! settings_items {
    () => {
        /// The policy's table in a group file, laid over its sidecar's `[settings]`.
        type Settings: DeserializeOwned;

        /// Checks what the type alone cannot. The error should name the key and the fix.
        fn validate(_settings: &Self::Settings) -> Result<(), String> {
            Ok(())
        }
    };
}

/// Decides what happens to one machine during a disruption.
pub trait Update {
    settings_items!();

    /// Says what part the handler has. By default it takes part in every disruption.
    fn assess(_disruption: &Disruption, _settings: &Self::Settings, _checkpoint: Checkpoint) -> Assessment {
        Assessment::take_part()
    }

    /// Takes the handler's turn. `results` has one entry for each effect of its last answer, and is
    /// empty in the first call and after an answer without effects.
    fn handle(disruption: &Disruption, settings: &Self::Settings, results: &[EffectResult]) -> Step;
}

/// Decides the order of voluntary disruptions, and what becomes of the leader's own machine.
pub trait SelfUpdate {
    settings_items!();

    /// Called while a machine is due, or the leader's is being disrupted. The first policy sees the
    /// host's order: removals, machines asked for by name, dirty ones, then the oldest.
    fn decide(fleet: &Fleet, settings: &Self::Settings, proposal: Ordering) -> Answer<Ordering>;
}

/// Decides which machines have lived long enough.
pub trait Lifetime {
    settings_items!();

    /// Called whenever the group changes. The first policy sees an empty proposal.
    fn decide(fleet: &Fleet, settings: &Self::Settings, proposal: Expiry) -> Answer<Expiry>;
}

/// Decides how many machines a group has, of which type, and which are parked.
pub trait Autoscale {
    settings_items!();

    /// Called for groups that have a `max`, whenever the group, its Swarm or a signal changes. The
    /// first policy sees the present target and no actions.
    fn decide(fleet: &Fleet, settings: &Self::Settings, proposal: Scaling) -> Answer<Scaling>;
}

/// Acts when a machine joins its group's service, and when it leaves. `results` is as in [`Update::handle`].
pub trait Lifecycle {
    settings_items!();

    /// Whether it has anything to do under these settings. If not, it is asked about no machine.
    fn applies(_settings: &Self::Settings) -> bool {
        true
    }

    /// Called once a machine is ready. The machine serves when all lifecycle policies are done.
    fn arrive(event: &LifecycleEvent, settings: &Self::Settings, results: &[EffectResult]) -> Step;

    /// Called for each machine whose arrival began, before it is stopped or after it is lost.
    fn depart(event: &LifecycleEvent, settings: &Self::Settings, results: &[EffectResult]) -> Step;
}

/// Decides whether a rollout goes on past its canaries.
pub trait Rollout {
    settings_items!();

    /// Called while the canaries are all verified and ready. Its state lasts for as long as they do.
    fn judge(canaries: &Canaries, settings: &Self::Settings) -> Ruling;
}
