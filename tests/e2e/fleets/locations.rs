//! Hosts of one cluster that reach different engines.

use reeve_support::docker::Network;
use reeve_support::wait_until;

use crate::engines::{containers, host_of, permit, run_state, web};

#[test]
fn a_host_on_another_engine_is_not_handed_the_lead_and_does_nothing_when_it_has_it() {
    let Some(_permit) = permit() else { return };
    let network = Network::start();
    let [home, other] = ["home", "other"].map(|name| network.start_machine(name, &[]));
    let _inside = home.enter();
    let mut reeve = host_of(&home);
    reeve.converge(&web("members = ['a', 'b']", 1));
    let members = containers(&home, &[]);
    let run_states =
        || containers(&home, &["--all"]).iter().map(|id| run_state(&home, id)).collect::<Vec<_>>();
    let before = run_states();
    let mut stranger = reeve.start_follower(&[("DOCKER_HOST", other.host())]);

    let other_engine = other.inspect("network", "none")["Id"].as_str().unwrap()[..12].to_owned();
    wait_until("doctor to name the other engine", || {
        reeve.host().run(&["doctor"]).stdout.contains(&other_engine)
    });
    reeve.refuses(&["leader", "step-down"]);
    assert_eq!(reeve.status().leader.url, reeve.host().url());

    // With no other host left, it leads all the same.
    reeve.host().terminate();
    stranger.client().wait_group("web", "to name both engines", |group| {
        group.waiting_on.iter().chain(&group.warnings).any(|line| line.contains(&other_engine))
    });
    assert_eq!((containers(&other, &["--all"]).len(), run_states()), (0, before.clone()));

    reeve.restart();
    reeve.until_steady("web");
    assert_eq!((reeve.each("web", "backend_id"), run_states()), (members, before));
    reeve.destroy("web");
    stranger.terminate();
    assert_eq!([&home, &other].map(|engine| containers(engine, &["--all"]).len()), [0, 0]);
    assert_eq!(other.docker(&["events", "--since=1", "--until=0s", "--filter=type=container"]), "");
}
