//! The contract suites: what every adapter of a port promises, as tests that each of them runs.
//!
//! An adapter's tests implement [`BackendFixture`] or [`CoordinatorFixture`] and name it in a macro,
//! which makes one `#[test]` for each promise:
//!
//! ```text
//! reeve_contracts::backend_contract!(Engine::start().await);
//! ```
//!
//! The expression is evaluated once for each test, inside a tokio runtime. It gives an `Option` of
//! the fixture, and `None` skips the test. With `, run = FUNCTION` after it, `FUNCTION(future)`
//! drives each test instead of tokio; the suites themselves wait only through [`Clock`].
// Tests run on one thread, so their futures need no `Send` bound.
#![allow(async_fn_in_trait)]

pub mod backend;
mod clock;
pub mod coordinator;

pub use backend::{Abilities, BackendFixture};
pub use clock::{Clock, block_on};
pub use coordinator::CoordinatorFixture;

#[doc(hidden)]
#[macro_export]
macro_rules! contract_tests {
    ($suite:ident, $fixture:expr, $run:path, $($promise:ident)*) => {$(
        #[test]
        fn $promise() {
            $run(async {
                let Some(fixture) = $fixture else { return };
                $crate::$suite::check(&fixture, $crate::$suite::$promise).await;
            });
        }
    )*};
}

/// Makes a test of each promise of the `Backend` port.
#[macro_export]
macro_rules! backend_contract {
    ($fixture:expr) => {
        $crate::backend_contract!($fixture, run = $crate::block_on);
    };
    ($fixture:expr, run = $run:path) => {
        $crate::contract_tests!(backend, $fixture, $run,
            a_good_table_is_accepted_and_offers_a_type
            an_unknown_key_is_refused_by_name
            a_machine_runs_once_it_is_created_and_started
            creating_again_gives_the_same_machine
            no_machine_starts_twice
            hosts_that_race_launch_one_machine
            a_machine_that_was_never_created_is_not_started
            a_terminated_machine_stays_gone
            terminating_one_machine_leaves_the_others
            a_machine_can_be_terminated_before_it_starts
            a_listing_holds_one_cluster_whatever_the_store
            a_machine_that_dies_shows_as_ended_and_is_not_started_again
            a_death_is_hinted_at
            output_outlasts_the_machine
            a_released_machine_keeps_running
            an_unknown_reference_is_not_found
            every_host_names_one_location_whatever_runs_there
            a_launched_machine_is_proven
            a_copy_of_a_machine_is_unproven_and_out_of_reach
        );
    };
}

/// Makes a test of each promise of the `Coordinator` port.
#[macro_export]
macro_rules! coordinator_contract {
    ($fixture:expr) => {
        $crate::coordinator_contract!($fixture, run = $crate::block_on);
    };
    ($fixture:expr, run = $run:path) => {
        $crate::contract_tests!(coordinator, $fixture, $run,
            the_winner_is_published_and_holds_others_off
            hosts_that_race_elect_one_leader
            each_lease_has_a_higher_epoch
            resigning_frees_the_lease_at_once
            a_stale_resignation_ends_nothing
            renewals_keep_the_lease_past_its_ttl
            a_lease_runs_out_but_not_early
            a_lease_that_ran_out_is_over_for_its_holder
            changes_of_the_lease_tick
            hosts_are_listed_until_they_leave
            a_registration_runs_out_unless_it_is_repeated
            a_write_needs_the_expected_version
            a_version_is_never_used_again
            writers_that_race_have_one_winner
            a_delete_needs_the_expected_version
            a_deposed_leader_writes_nothing
            records_are_listed_by_prefix_in_order
            the_largest_record_is_kept_exactly
            clusters_are_separate
        );
    };
}
