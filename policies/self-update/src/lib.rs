//! The built-in `self-update` policy: what becomes of the machine that the leader runs on.

use reeve_sdk::{Answer, Fleet, Host, Machine, Ordering, OwnMachine, SelfUpdate};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    mode: Mode,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Last,
    Never,
}

struct LeaderLast;

reeve_sdk::export!(LeaderLast: SelfUpdate, priority = 100);

impl SelfUpdate for LeaderLast {
    type Settings = Settings;

    fn decide(fleet: &Fleet, settings: &Settings, mut proposal: Ordering) -> Answer<Ordering> {
        let own = fleet.machines().find(|machine| machine.is_leader());
        let Some(own) = own.filter(|own| is_wanted(*own)) else {
            return Answer::keep();
        };
        let place = proposal.queue.iter().position(|position| *position == own.position());
        let queued = place.map(|place| proposal.queue.remove(place));

        let voluntary = own.reason().is_none_or(|reason| reason.is_voluntary());
        if voluntary && matches!(settings.mode, Mode::Never) {
            proposal.own_machine = OwnMachine::Exempt;
            return Answer::amend(proposal, format!("{} runs the leader, and mode is \"never\"", own.id()));
        }
        proposal.queue.extend(queued);
        if proposal.own_machine != OwnMachine::HandOver {
            return Answer::amend(proposal, "an earlier policy holds the leader's machine back");
        }
        // A disruption that has begun holds a share of the budget, so the others may be waiting
        // for it. Waiting for them in turn would never end.
        let ahead = |other: &Machine| !other.is_leader() && !other.is_protected() && is_wanted(*other);
        if voluntary && !own.is_disrupted() && fleet.machines().any(|other| ahead(&other)) {
            proposal.own_machine = OwnMachine::Wait;
            return Answer::amend(proposal, format!("{} runs the leader, so it goes last", own.id()));
        }
        proposal.successor = proposal.successor.or_else(|| Some(successor(fleet)?.id.clone()));
        let message = match &proposal.successor {
            Some(host) => format!("the leader on {} hands over to {host}", own.id()),
            None => format!("the leader on {} has no host to hand over to yet", own.id()),
        };
        Answer::amend(proposal, message)
    }
}

fn is_wanted(machine: Machine) -> bool {
    machine.is_disrupted() || machine.reason().is_some()
}

/// The eligible host that is least likely to have to hand over again soon.
fn successor(fleet: &Fleet) -> Option<&Host> {
    fleet.hosts().iter().filter(|host| host.eligible).min_by_key(|host| {
        let machine = host.machine.map(|position| fleet.machine(position));
        let stale = machine.is_some_and(|machine| machine.is_outdated() || is_wanted(machine));
        (stale, machine.is_none(), machine.map(Machine::age))
    })
}

#[cfg(test)]
mod tests {
    use reeve_sdk::testing::{self, MachineBuilder, fleet, ids, machine};
    use reeve_sdk::{Reason, Verdict, json};

    use super::*;

    fn own() -> MachineBuilder {
        machine("own").age("9h").leader().due(Reason::Update)
    }

    fn order(fleet: &Fleet, mode: &str) -> Ordering {
        let settings = testing::settings(json!({"mode": mode}));
        LeaderLast::decide(fleet, &settings, testing::ordering(fleet)).amended().unwrap().clone()
    }

    #[test]
    fn the_leader_waits_at_the_end_of_the_queue() {
        let others = ["a", "b"].map(|id| machine(id).due(Reason::Update));
        let fleet = fleet().machine(own()).machines(others).build();
        let ordering = order(&fleet, "last");
        assert_eq!(ids(&fleet, &ordering.queue), ["a", "b", "own"]);
        assert_eq!(ordering.own_machine, OwnMachine::Wait);
    }

    #[test]
    fn the_leader_waits_for_a_disruption_under_way() {
        let fleet = fleet().machines([own(), machine("a").disrupted(Reason::Update)]).build();
        assert_eq!(order(&fleet, "last").own_machine, OwnMachine::Wait);
    }

    #[test]
    fn a_protected_machine_does_not_hold_the_leader_back() {
        let fleet = fleet().machines([own(), machine("a").due(Reason::Update).protected()]).build();
        assert_eq!(order(&fleet, "last").own_machine, OwnMachine::HandOver);
    }

    #[test]
    fn a_disruption_of_the_leader_that_has_begun_goes_on() {
        let machines = [own().disrupted(Reason::Update), machine("a").due(Reason::Expired)];
        let fleet = fleet().machines(machines).build();
        let ordering = order(&fleet, "last");
        assert_eq!((ids(&fleet, &ordering.queue), ordering.own_machine), (vec!["a"], OwnMachine::HandOver));
    }

    #[test]
    fn an_updated_host_is_preferred_to_any_other_eligible_one() {
        let machines = [own(), machine("old").outdated().protected(), machine("new").age("1h")];
        let hosts = fleet().machines(machines).host("leader", Some("own"));
        let successor = |fleet: Fleet| order(&fleet, "last").successor;
        assert_eq!(successor(hosts.clone().build()), None);
        let hosts = hosts.host("on-old", Some("old"));
        assert_eq!(successor(hosts.clone().build()).unwrap(), "on-old");
        assert_eq!(
            successor(hosts.host("outside", None).host("on-new", Some("new")).build()).unwrap(),
            "on-new"
        );
    }

    #[test]
    fn never_exempts_the_leader_and_lets_the_others_go() {
        let fleet = fleet().machines([own(), machine("a").due(Reason::Update)]).build();
        let ordering = order(&fleet, "never");
        assert_eq!((ids(&fleet, &ordering.queue), ordering.own_machine), (vec!["a"], OwnMachine::Exempt));
    }

    #[test]
    fn repair_of_the_leader_is_held_back_in_no_mode() {
        let fleet =
            fleet().machines([own().due(Reason::Unhealthy), machine("a").due(Reason::Update)]).build();
        for mode in ["last", "never"] {
            assert_eq!(order(&fleet, mode).own_machine, OwnMachine::HandOver);
        }
    }

    #[test]
    fn an_earlier_exemption_stands() {
        let fleet = fleet().machine(own()).build();
        let proposal = Ordering { own_machine: OwnMachine::Exempt, ..testing::ordering(&fleet) };
        let answer = LeaderLast::decide(&fleet, &Settings::default(), proposal);
        assert_eq!(answer.amended().unwrap().own_machine, OwnMachine::Exempt);
    }

    #[test]
    fn a_leader_that_is_not_due_changes_nothing() {
        let fleet = fleet().machines([machine("own").leader(), machine("a").due(Reason::Update)]).build();
        let answer = LeaderLast::decide(&fleet, &Settings::default(), testing::ordering(&fleet));
        assert_eq!(answer.verdict, Verdict::Keep);
    }

    #[test]
    fn an_unknown_mode_is_refused_with_the_choices() {
        let error = testing::validate::<LeaderLast>(json!({"mode": "first"})).unwrap_err();
        assert_eq!(error, "mode: unknown variant `first`, expected `last` or `never`");
    }
}
