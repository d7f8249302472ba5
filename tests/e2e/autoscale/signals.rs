//! `target-tracking` on signals from a real Prometheus and from a JSON endpoint, and a policy that
//! amends what it proposes.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use reeve_support::{free_port, require, tool, tools_dir, wait_for, workspace_dir};
use tempfile::TempDir;

use crate::site::Reeve;

/// A queue that tells its length, as metrics and as JSON. With no length it answers 503.
struct Queue {
    address: String,
    length: Arc<Mutex<Option<u32>>>,
}

impl Queue {
    fn start(length: u32) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let queue = Self { address: listener.local_addr().unwrap().to_string(), length: Arc::default() };
        queue.set(Some(length));
        let length = queue.length.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: String = lines.take_while(|line| !line.is_empty()).collect();
                let (status, body) = match *length.lock().unwrap() {
                    None => (503, String::new()),
                    Some(length) if head.starts_with("GET /metrics") => {
                        (200, format!("queue_length {length}\n"))
                    }
                    Some(length) => (200, format!(r#"{{"jobs": {{"waiting": {length}}}}}"#)),
                };
                let _ = write!(stream, "HTTP/1.0 {status} -\r\nContent-Type: text/plain\r\n\r\n{body}");
            }
        });
        queue
    }

    fn set(&self, length: Option<u32>) {
        *self.length.lock().unwrap() = length;
    }

    fn signal(&self, interval: &str) -> String {
        format!("url = 'http://{}/stats'; pointer = '/jobs/waiting'; interval = '{interval}'", self.address)
    }
}

struct Prometheus {
    port: u16,
    shell: Child,
    _folder: TempDir,
}

impl Prometheus {
    fn scraping(queue: &Queue) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let job = serde_json::json!({"job_name": "queue", "scrape_interval": "1s", "static_configs": [{"targets": [queue.address]}]});
        fs::write(folder.path().join("prometheus.yml"), format!("scrape_configs: [{job}]")).unwrap();
        let shell = Command::new("sh")
            // Standard input closes however the test ends.
            .args(["-c", r#""$@" & read -r _; kill -KILL $!; wait"#, "sh"])
            .arg(tool("prometheus").unwrap())
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"])
            .arg(format!("--web.listen-address=127.0.0.1:{port}"))
            .current_dir(folder.path())
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        Self { port, shell, _folder: folder }
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.shell.wait();
    }
}

/// A group of processes, one for each ten jobs in a queue.
struct Workers {
    reeve: Reeve,
}

impl Workers {
    fn new() -> Self {
        Self { reeve: Reeve::start(&[]) }
    }

    fn apply(&self, signal: &str, settings: &str) {
        self.reeve.apply(&format!(
            "name = 'workers'; backend = 'process'; max = 5; machine.command = ['sleep', '3600']; \
             [signals.queue]; {signal}; \
             [policies.target-tracking]; signal = 'queue'; measure = 'total'; target = 10; {settings}"
        ));
    }

    fn alive(&self) -> Vec<i32> {
        self.reeve.stage.machines().iter().map(|machine| machine.pid).collect()
    }

    #[track_caller]
    fn until_size(&self, size: usize) -> Vec<i32> {
        self.reeve.until_steady("workers", size);
        wait_for(&format!("{size} processes"), || Some(self.alive()).filter(|pids| pids.len() == size))
    }

    /// Once the policies have said `why`, the machines are still `before`.
    #[track_caller]
    fn assert_held(&self, why: &str, before: &[i32]) {
        self.reeve.until_decided("workers", why);
        assert_eq!((self.reeve.group("workers").target as usize, &*self.alive()), (before.len(), before));
    }
}

const PROMPT: &str = "scale_out_cooldown = '0s'; scale_in_cooldown = '0s'";
const SLOW_TO_SHRINK: &str = "scale_out_cooldown = '0s'; scale_in_cooldown = '1h'";

#[test]
fn a_group_follows_prometheus_from_and_to_zero_and_holds_without_it() {
    if !require(&["prometheus"]) {
        return;
    }
    let (queue, mut workers) = (Queue::start(25), Workers::new());
    let prometheus = Prometheus::scraping(&queue);
    let port = prometheus.port;
    let signal =
        format!("prometheus = 'http://127.0.0.1:{port}'; query = 'sum(queue_length)'; interval = '250ms'");
    workers.apply(&signal, PROMPT);
    let three = workers.until_size(3);
    queue.set(Some(32));
    workers.assert_held("queue is 32; that is within tolerance", &three);
    for (length, size) in [(1000, 5), (0, 0), (20, 2)] {
        queue.set(Some(length));
        workers.until_size(size);
    }

    // The last value calls for no machine, and only the cooldown is in the way when it goes missing.
    let two = workers.alive();
    workers.apply(&signal, SLOW_TO_SHRINK);
    queue.set(Some(0));
    workers.assert_held("waits for the cooldown", &two);
    queue.set(None);
    workers.reeve.until_warned("workers", &["signal queue cannot be read", "matched no series"]);
    workers.apply(&signal, PROMPT);
    workers.assert_held("its last reading failed", &two);

    drop(prometheus);
    workers.reeve.host.restart();
    workers.assert_held("queue has no value", &two);
}

#[test]
fn a_json_signal_that_has_grown_old_never_shrinks_the_group() {
    let (queue, workers) = (Queue::start(30), Workers::new());
    workers.apply(&queue.signal("250ms"), SLOW_TO_SHRINK);
    let three = workers.until_size(3);
    queue.set(Some(10));
    workers.assert_held("a size of 1 waits for the cooldown", &three);

    // It is read once more, without an error, and then not for an hour.
    workers.apply(&queue.signal("1h"), SLOW_TO_SHRINK);
    workers
        .reeve
        .host
        .client()
        .wait_group("workers", "to have an old signal", |group| group.signals[0].age_seconds > 1.0);
    workers.apply(&queue.signal("1h"), &format!("{PROMPT}; max_signal_age = '1s'"));
    workers.assert_held("queue is older than 1s", &three);

    workers.apply(&queue.signal("250ms"), PROMPT);
    workers.until_size(1);
}

#[test]
fn the_office_hours_example_lets_a_group_grow_but_not_shrink() {
    Reeve::pin_binary();
    let built = tools_dir().join("examples");
    let build = Command::new(env!("CARGO"))
        .args(["build", "--quiet", "--release", "--locked", "--target", "wasm32-wasip2", "--target-dir"])
        .arg(&built)
        .current_dir(workspace_dir().join("examples/policies/office-hours"))
        // Flags for the host, such as those for coverage, do not suit WebAssembly.
        .env_remove("RUSTFLAGS")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .status();
    assert!(build.unwrap().success());
    let (queue, workers) = (Queue::start(20), Workers::new());
    let component = fs::read(built.join("wasm32-wasip2/release/office_hours.wasm")).unwrap();
    workers.reeve.stage.write("policies.d/office-hours.wasm", component);
    workers.reeve.host.client().wait_status("the policy to load", |status| {
        status
            .policies
            .into_iter()
            .find(|it| it.info.name.as_str() == "office-hours" && it.is_loaded() && it.error.is_none())
    });
    let apply = |days: &str| {
        let hours = format!("[policies.office-hours]; hours = {{ timezone = 'UTC', weekly = ['{days}'] }}");
        workers.apply(&queue.signal("250ms"), &format!("{PROMPT}; {hours}"));
    };

    apply("Mon-Sun");
    workers.until_size(2);
    queue.set(Some(30));
    let three = workers.until_size(3);
    queue.set(Some(10));
    workers.assert_held("office hours", &three);

    let in_three_days = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(72);
    apply(&in_three_days.strftime("%a").to_string());
    workers.until_size(1);
}

#[test]
fn an_autoscaler_with_nothing_to_go_on_is_warned_of() {
    let reeve = Reeve::start(&[]);
    for (policy, settings, missing) in [
        ("swarm-autoscale", "", "no [swarm] table"),
        ("target-tracking", "signal = 'queue'; measure = 'total'; target = 1", "no [signals.queue] table"),
    ] {
        let group = "backend = 'process'; max = 2; machine.command = ['sleep', '3600']";
        reeve.apply(&format!("name = '{policy}'; {group}; [policies.{policy}]; {settings}"));
        reeve.until_warned(policy, &[missing]);
    }
}
