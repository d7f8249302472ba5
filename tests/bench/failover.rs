//! From the end of one leader to the first action of the next.
//!
//! A rollout is held in a webhook that never answers. Each new leader sends that request again,
//! and its arrival is the action.

use std::net::TcpListener;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use reeve_support::TIMEOUT;
use reeve_support::host::Host;
use reeve_support::swarm::Swarm;
use rustix::process::Signal;

use crate::machine;
use crate::report::{Report, Target, median, percentile, time};

const HOSTS: usize = 3;

pub fn on_file(report: &mut Report) {
    measure(report, "file", &[], 0.05);
}

pub fn on_etcd(report: &mut Report) {
    let etcd = crate::etcd();
    measure(report, "etcd", &[("REEVE_COORDINATOR", &etcd.url())], 0.05);
}

pub fn on_swarm(report: &mut Report) {
    let swarm = Swarm::start();
    measure(report, "Swarm", &[("REEVE_COORDINATOR", "swarm"), ("DOCKER_HOST", &swarm.manager.host())], 0.2);
}

fn measure(report: &mut Report, coordinator: &str, variables: &[(&str, &str)], hand_over_limit: f64) {
    let (rounds, lease) = (report.size(9, 1), Duration::from_secs(5));
    let stage = crate::stage();
    let (origin, requests) = silent_webhook();
    let sidecar = format!(
        "module = 'builtin:webhook'\nallow.http = ['{origin}']\nsettings = {{ url = '{origin}/', timeout = '1h' }}"
    );
    stage.write("policies.d/hold.toml", sidecar);
    let launch = variables.iter().fold(stage.host(), |launch, (name, value)| launch.env(name, value));
    let mut hosts: Vec<Host> = (0..HOSTS).map(|_| launch.clone().start()).collect();
    hosts[0].client().apply(&machine::group(3, Duration::ZERO, 1), &["--wait"]).success();
    hosts[0].apply(&machine::group(3, Duration::ZERO, 2));
    let next_request = || requests.recv_timeout(TIMEOUT).expect("a call of the webhook");
    next_request();

    let causes = [
        ("Step-down", None, hand_over_limit),
        ("SIGTERM", Some(Signal::TERM), hand_over_limit),
        ("`kill -9`", Some(Signal::KILL), 1.2),
    ];
    for (cause, signal, limit) in causes {
        let round = |_| {
            let leader = hosts[0].client().wait_status("all hosts to be listed", |status| {
                let listed = |host: &Host| status.hosts.iter().any(|it| it.url == host.url());
                (status.hosts.len() == HOSTS && hosts.iter().all(listed)).then_some(status.leader.url)
            });
            let (deposed, other) = (leader.clone(), hosts.iter().find(|host| host.url() != leader).unwrap());
            let other = other.client().clone();
            let leader = hosts.iter_mut().find(|host| host.url() == leader).unwrap();
            // Anywhere between two renewals of the lease.
            std::thread::sleep(Duration::from_millis(fastrand::u64(1000..2000)));
            requests.try_iter().for_each(drop);
            let began = Instant::now();
            match signal {
                Some(signal) => leader.signal(signal),
                None => drop(leader.run(&["leader", "step-down"]).success()),
            }
            let took = next_request() - began;
            assert_ne!(other.status().leader.url, deposed);
            if signal.is_some() {
                leader.wait();
                *leader = launch.clone().start();
            }
            took
        };
        let times: Vec<_> = (0..rounds).map(round).collect();
        let (median, worst) = (median(&times), percentile(&times, 1.0));
        report.row(
            &format!("{cause} to the successor's first action, on {coordinator}"),
            &format!("median {}, worst {}", time(median), time(worst)),
            "the lease: 5 s",
            Target::within(worst, lease, limit),
        );
    }
}

/// Its origin, and the moments at which it is called.
fn silent_webhook() -> (String, mpsc::Receiver<Instant>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let _held: Vec<_> = listener.incoming().take_while(|_| sender.send(Instant::now()).is_ok()).collect();
    });
    (origin, receiver)
}
