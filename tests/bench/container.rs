//! Replacing a container that was killed, beside making one with no controller. Every time ends
//! at the engine's own stamp on the `start` event.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use bollard::models::{ContainerCreateBody, EventMessage};
use bollard::query_parameters::{EventsOptions, RemoveContainerOptions};
use bollard::{API_DEFAULT_VERSION, Docker};
use futures::StreamExt;
use reeve_support::TIMEOUT;
use reeve_support::docker::{Dockerd, IMAGE};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;

use crate::report::{Report, Target, median, percentile, time};

const COMMAND: [&str; 2] = ["sleep", "3600"];
/// Enough that the oldest is never so young that its death counts as a failed launch.
const SIZE: usize = 6;
/// Lets the engine finish with one round before the next.
const IDLE_PAUSE: Duration = Duration::from_millis(300);

pub fn run(report: &mut Report) {
    let (dockerd, stage) = (Dockerd::start(), crate::stage());
    let host = stage.host().env("DOCKER_HOST", dockerd.host()).start();
    let group = format!(
        "name = 'web'\nbackend = 'docker'\nsize = {SIZE}\n[machine]\nimage = '{IMAGE}'\ncommand = {COMMAND:?}"
    );
    host.client().apply(&group, &["--wait"]).success();
    let mut engine = Engine::connect(&dockerd.host());
    std::thread::sleep(Duration::from_secs(2));

    let (mut from_signal, mut from_death, mut bare) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..report.size(100, 2) {
        bare.push(engine.create_and_start());
        std::thread::sleep(IDLE_PAUSE);
        let running = dockerd.docker(&["ps", "--quiet", "--no-trunc"]);
        assert_eq!(running.lines().count(), SIZE);
        let oldest = running.lines().last().unwrap();
        let (signalled, died, started) = engine.kill_and_watch(oldest);
        from_signal.push(started.duration_since(signalled).unwrap());
        from_death.push(started.duration_since(died).unwrap());
        host.wait_steady("web");
        std::thread::sleep(IDLE_PAUSE);
    }
    let figures =
        |times: &[Duration]| format!("median {}, p99 {}", time(median(times)), time(percentile(times, 0.99)));
    let baseline = format!("bare create and start: {}", figures(&bare));
    for (from, times) in [("the engine's `die` event", from_death), ("the kill request", from_signal)] {
        let work = format!("Container killed, from {from} to its replacement's start");
        report.row(&work, &figures(&times), &baseline, Target::within(median(&times), median(&bare), 1.5));
    }
}

struct Engine {
    runtime: Runtime,
    docker: Docker,
    events: mpsc::UnboundedReceiver<EventMessage>,
}

impl Engine {
    fn connect(host: &str) -> Self {
        let runtime = Runtime::new().unwrap();
        let docker = Docker::connect_with_unix(host, TIMEOUT.as_secs(), API_DEFAULT_VERSION).unwrap();
        let docker = runtime.block_on(docker.negotiate_version()).unwrap();
        let filters = HashMap::from([("type".to_owned(), vec!["container".to_owned()])]);
        let stream = docker.events(Some(EventsOptions { filters: Some(filters), ..Default::default() }));
        let (sender, events) = mpsc::unbounded_channel();
        runtime.spawn(stream.for_each(move |event| {
            if let Ok(event) = event {
                let _ = sender.send(event);
            }
            async {}
        }));
        Self { runtime, docker, events }
    }

    fn create_and_start(&mut self) -> Duration {
        let body = ContainerCreateBody {
            image: Some(IMAGE.into()),
            cmd: Some(COMMAND.map(String::from).into()),
            ..Default::default()
        };
        let began = SystemTime::now();
        let id = self.runtime.block_on(self.docker.create_container(None, body)).unwrap().id;
        self.runtime.block_on(self.docker.start_container(&id, None)).unwrap();
        let took = self.next("start").duration_since(began).unwrap();
        let by_force = RemoveContainerOptions { force: true, ..Default::default() };
        self.runtime.block_on(self.docker.remove_container(&id, Some(by_force))).unwrap();
        self.next("destroy");
        took
    }

    /// When the kill was asked for, when the container had died, and when another had started.
    fn kill_and_watch(&mut self, id: &str) -> (SystemTime, SystemTime, SystemTime) {
        let signalled = SystemTime::now();
        self.runtime.block_on(self.docker.kill_container(id, None)).unwrap();
        (signalled, self.next("die"), self.next("start"))
    }

    /// The time of the next event with this action.
    fn next(&mut self, action: &str) -> SystemTime {
        loop {
            let next =
                self.runtime.block_on(async { tokio::time::timeout(TIMEOUT, self.events.recv()).await });
            let event = next.ok().flatten().unwrap_or_else(|| panic!("no {action} event came"));
            if event.action.as_deref() == Some(action) {
                return SystemTime::UNIX_EPOCH + Duration::from_nanos(event.time_nano.unwrap() as u64);
            }
        }
    }
}
