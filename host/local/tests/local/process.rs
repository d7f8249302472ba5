//! The process backend.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use reeve_contracts::{Abilities, BackendFixture, Clock};
use reeve_local::ProcessBackend;
use reeve_model::Table;
use reeve_model::ports::backend::{
    Backend, BackendError, Handle, Instance, InstanceState, Launch, Marks, Provenance,
};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::other_host::{self, OtherHost};
use crate::{SECRET, eventually, is_alive, shell, values, write_program};

/// A state directory whose machines are terminated when the test ends.
struct Computer {
    dir: TempDir,
    backend: ProcessBackend,
}

impl Computer {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        Self { backend: ProcessBackend::new(dir.path()), dir }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    async fn run(&self, id: &str, script: &str) -> Instance {
        run(&self.backend, &launch(id, json!({"command": shell(script)}))).await.unwrap()
    }

    /// Waits for the machine to print something.
    async fn output(&self, id: &str) -> String {
        let tail =
            async || Some(self.backend.log_tail(&handle(id)).await.unwrap()).filter(|it| !it.is_empty());
        eventually("output", tail).await
    }

    async fn ended(&self, id: &str) -> Instance {
        let look = async || self.backend.inspect(&handle(id)).await.unwrap();
        eventually("the end", async || look().await.filter(|it| it.state == InstanceState::Ended)).await
    }

    /// Gives a machine another token, as a reboot or the reuse of a pid would leave it.
    async fn forge(&self, id: &str, token: &str) {
        self.backend.create(&launch(id, sleeper())).await.unwrap();
        let record = self.path("processes").join(id);
        fs::rename(record.join("created"), record.join(token)).unwrap();
    }
}

impl Drop for Computer {
    fn drop(&mut self) {
        let backend = ProcessBackend::new(self.dir.path()).with_stop_grace(Duration::ZERO);
        std::thread::scope(|scope| {
            drop(scope.spawn(|| reeve_contracts::block_on(remove_all(&backend))).join())
        });
    }
}

impl Clock for Computer {}

impl BackendFixture for Computer {
    fn connect(&self) -> Arc<dyn Backend> {
        Arc::new(ProcessBackend::new(self.dir.path()))
    }

    fn machine(&self) -> Table {
        table(json!({"command": shell("echo hello; exec sleep 300")}))
    }

    async fn kill(&self, instance: &Instance) {
        kill(pid(instance));
    }

    fn abilities(&self) -> Abilities {
        Abilities { hints: true, changeable_marks: true, output: Some("hello"), ..Abilities::default() }
    }
}

reeve_contracts::backend_contract!(Some(Computer::new()));

fn table(machine: Value) -> Table {
    machine.as_object().unwrap().clone()
}

fn sleeper() -> Value {
    json!({"command": ["sleep", "300"]})
}

fn launch(id: &str, machine: Value) -> Launch {
    let marks =
        Marks { cluster: "default".into(), group: "web".into(), machine: id.into(), ..Marks::default() };
    Launch { marks, machine: table(machine), values: values(), base_dir: "/".into(), ..Launch::default() }
}

fn handle(id: &str) -> Handle {
    Handle { machine: id.into(), backend_id: None, known_for: Duration::ZERO, adopted: None }
}

fn pid(instance: &Instance) -> &str {
    instance.backend_id.as_ref().unwrap().as_str()
}

fn kill(pid: &str) {
    kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
}

async fn run(backend: &ProcessBackend, launch: &Launch) -> Result<Instance, BackendError> {
    backend.create(launch).await?;
    backend.start(&handle(launch.marks.machine.as_str()), launch).await
}

/// Terminates a machine, and waits until it is gone.
async fn remove(backend: &ProcessBackend, id: &str) {
    backend.terminate(&handle(id)).await.unwrap();
    eventually("the machine to go", async || {
        backend.inspect(&handle(id)).await.unwrap().is_none().then_some(())
    })
    .await;
}

async fn remove_all(backend: &ProcessBackend) {
    let list = async || backend.list(&"default".into()).await.unwrap();
    for instance in list().await {
        backend.terminate(&handle(instance.marks.unwrap().machine.as_str())).await.unwrap();
    }
    eventually("all machines to go", async || list().await.is_empty().then_some(())).await;
}

fn this_boot() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap().trim().into()
}

fn count(dir: &Path) -> usize {
    fs::read_dir(dir).unwrap().count()
}

#[tokio::test]
async fn a_process_gets_its_variables_and_nothing_else_of_the_host() {
    let computer = Computer::new();
    let inherited = rustix::io::dup(fs::File::open("/dev/null").unwrap()).unwrap();
    let env = json!({"AT": "{{reeve.ip}}:{{reeve.port}}", "KEY": "{{reeve.secret.key}}"});
    let machine = json!({"command": ["sleep", "300"], "env": env, "dir": "/usr"});
    let instance = run(&computer.backend, &launch("web-1", machine)).await.unwrap();
    drop(inherited);

    let process = Path::new("/proc").join(pid(&instance));
    let read_environment =
        async || fs::read_to_string(process.join("environ")).ok().filter(|it| !it.is_empty());
    let environment = eventually("the environment", read_environment).await;
    let (names, values): (Vec<_>, Vec<_>) =
        environment.split('\0').filter_map(|it| it.split_once('=')).unzip();
    assert_eq!(
        names,
        ["AT", "HOME", "KEY", "PATH", "PORT", "REEVE_GROUP", "REEVE_MACHINE_ID", "REEVE_MEMBER"]
    );
    let port = instance.port.unwrap().to_string();
    assert_eq!([values[0], values[2]], [&format!("127.0.0.1:{port}"), SECRET]);
    assert_eq!(values[4..], [&port, "web", "web-1", ""]);
    assert_eq!(fs::read_link(process.join("cwd")).unwrap(), Path::new("/usr"));
    eventually("only three descriptors", async || (count(&process.join("fd")) == 3).then_some(())).await;
    let on_disk = Command::new("grep").args(["-rqF", "hunter2"]).arg(computer.dir.path()).status().unwrap();
    assert_eq!(on_disk.code(), Some(1));
}

#[tokio::test]
async fn what_cannot_run_is_refused_with_the_key_and_the_cause() {
    let backend = &Computer::new().backend;
    for (machine, culprit, cause) in [
        (json!({"command": []}), "command", "needs a program"),
        (json!({"command": ["./absent"]}), "command", "No such file"),
        (json!({"command": ["/etc/passwd"]}), "command", "Permission denied"),
        (json!({"command": ["/usr"]}), "command", "directory"),
        (json!({"command": ["sleep 5"]}), "command", "no shell"),
        (json!({"command": ["sleep", "{{reeve.prot}}"]}), "command", "not a placeholder"),
        (json!({"command": ["sleep", "a\0"]}), "command", "NUL"),
        (json!({"command": ["sleep"], "dir": "/absent"}), "dir", "not a directory"),
        (json!({"command": ["sleep"], "env": {"A=B": ""}}), "env.A=B", "name of a variable"),
        (json!({"command": ["sleep"], "env": {"REEVE_GROUP": ""}}), "env.REEVE_GROUP", "set by Reeve"),
    ] {
        let Err(BackendError::Invalid { key, message }) =
            backend.validate(&table(machine.clone()), "/".as_ref()).await
        else {
            panic!("{machine} was accepted");
        };
        assert!(key.as_deref() == Some(culprit) && message.contains(cause), "{key:?}: {message}");
    }
}

#[tokio::test]
async fn a_failed_exec_is_refused_with_the_systems_error_and_no_secret() {
    let computer = Computer::new();
    let machines =
        [json!({"command": ["/{{reeve.secret.key}}"]}), json!({"command": ["sh"], "dir": "/absent"})];
    for (id, machine) in ["web-1", "web-2"].into_iter().zip(machines) {
        let answer = run(&computer.backend, &launch(id, machine)).await;
        let Err(BackendError::Refused(why)) = answer else { panic!("{answer:?}") };
        assert!(why.contains("No such file") && !why.contains(SECRET), "{why}");
        assert_eq!(computer.ended(id).await.detail, why);
    }
}

#[tokio::test]
async fn how_a_process_ended_is_known_to_every_host_and_no_zombie_stays() {
    let computer = Computer::new();
    for (id, script, detail) in
        [("a", "exit 3", "exited with code 3"), ("b", "kill -9 $$", "killed by signal 9")]
    {
        let process = Path::new("/proc").join(pid(&computer.run(id, script).await));
        assert_eq!(computer.ended(id).await.detail, detail);
        eventually("the reaping", async || (!process.exists()).then_some(())).await;
        assert_eq!(computer.connect().inspect(&handle(id)).await.unwrap().unwrap().detail, detail);
    }
}

#[tokio::test]
async fn a_process_that_ignores_sigterm_is_killed_with_its_children() {
    let computer = Computer::new();
    let instance = computer.run("web-1", "trap '' TERM; sleep 300 & echo $!; wait").await;
    let child = computer.output("web-1").await;
    let hasty = ProcessBackend::new(computer.dir.path()).with_stop_grace(Duration::from_millis(200));
    remove(&hasty, "web-1").await;
    assert!(!is_alive(pid(&instance)) && !is_alive(&child));
}

#[tokio::test]
async fn a_process_gets_time_to_stop_and_its_last_words_are_kept() {
    let computer = Computer::new();
    computer.run("web-1", "trap 'sleep 0.2; echo goodbye; exit' TERM; sleep 300 & echo up; wait").await;
    computer.output("web-1").await;
    remove(&computer.backend, "web-1").await;
    assert_eq!(computer.output("web-1").await, "up\ngoodbye");
}

#[tokio::test]
async fn any_host_stops_a_process_by_the_signal_and_grace_period_of_its_table() {
    let computer = Computer::new();
    let script =
        "trap 'echo wrong' TERM; trap 'sleep 0.3; echo heard' WINCH; echo up; while :; do sleep 0.05; done";
    let machine = json!({"command": shell(script), "stop_signal": "SIGWINCH", "stop_grace_period": "2s"});
    let instance = run(&computer.backend, &launch("web-1", machine)).await.unwrap();
    computer.output("web-1").await;
    let began = std::time::Instant::now();
    remove(&ProcessBackend::new(computer.dir.path()).with_stop_grace(Duration::ZERO), "web-1").await;
    assert!(began.elapsed() >= Duration::from_millis(1900) && !is_alive(pid(&instance)));
    assert_eq!(computer.output("web-1").await, "up\nheard");
}

#[tokio::test]
async fn what_an_ended_process_left_behind_is_swept() {
    let computer = Computer::new();
    for (id, script) in [("a", "env -i sleep 300 & echo $!"), ("b", "sleep 300 >/dev/null 2>&1 & echo $!")] {
        computer.run(id, script).await;
        let orphan = computer.output(id).await;
        computer.ended(id).await;
        assert!(is_alive(&orphan));
        remove(&computer.backend, id).await;
        assert!(!is_alive(&orphan));
    }
}

#[tokio::test]
async fn a_stranger_who_has_a_machines_old_pid_is_left_alone() {
    let computer = Computer::new();
    // Another state directory's machines stand for a process, and a daemon whose leader has gone.
    let strangers = Computer::new();
    let process = strangers.run("process", "exec sleep 300").await;
    let leader = strangers.run("daemon", "sleep 300 & echo $!").await;
    let daemon = strangers.output("daemon").await;
    eventually("the reaping", async || (!Path::new("/proc").join(pid(&leader)).exists()).then_some(())).await;
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid(&process))).unwrap();
    let ticks = stat.split(' ').nth(21).unwrap();
    for token in [
        format!("started.{}.{}.1", this_boot(), pid(&process)),
        format!("started.{}.{}.1", this_boot(), pid(&leader)),
        format!("started.another-boot.{}.{ticks}", pid(&process)),
    ] {
        computer.forge("web-1", &token).await;
        computer.ended("web-1").await;
        remove(&computer.backend, "web-1").await;
        assert!(is_alive(pid(&process)) && is_alive(&daemon), "{token}");
    }
}

#[tokio::test]
async fn a_damaged_record_costs_its_machine_only_its_marks_and_the_others_nothing() {
    let computer = Computer::new();
    let damaged = computer.run("web-1", "exec sleep 300").await;
    let other = computer.run("web-2", "exec sleep 300").await;
    fs::write(computer.path("processes/web-1/machine.json"), "").unwrap();
    assert_eq!(computer.backend.list(&"default".into()).await.unwrap(), [other]);
    let found = computer.backend.inspect(&handle("web-1")).await.unwrap().unwrap();
    assert_eq!(found, Instance { marks: None, launched_at: found.launched_at, ..damaged });
    computer.backend.terminate(&handle("web-1")).await.unwrap();
    let is_gone = async || computer.backend.inspect(&handle("web-1")).await.unwrap().is_none().then_some(());
    eventually("its end", is_gone).await;
}

#[tokio::test]
async fn hosts_killed_at_any_instant_start_each_machine_once() {
    const MACHINES: usize = 60;
    let start_all = async |state_dir: &Path| {
        let backend = ProcessBackend::new(state_dir);
        let script = "echo $REEVE_MACHINE_ID $$ >> ../../starts; exec sleep 300";
        let mut started = BTreeSet::new();
        for id in (0..MACHINES).map(|index| format!("web-{index}")) {
            let launch = launch(&id, json!({"command": shell(script)}));
            started.insert(format!("{id} {}", pid(&run(&backend, &launch).await.unwrap())));
        }
        started
    };
    if let Some(state_dir) = other_host::role() {
        other_host::ready();
        return drop(start_all(&state_dir).await);
    }
    let computer = Computer::new();
    for round in 0..25 {
        let test = "process::hosts_killed_at_any_instant_start_each_machine_once";
        let _rivals = [(); 2].map(|()| OtherHost::start(test, computer.dir.path()));
        tokio::time::sleep(Duration::from_millis(round)).await;
    }
    let known = start_all(computer.dir.path()).await;
    let read_starts = async || fs::read_to_string(computer.path("starts")).ok();
    let starts =
        eventually("all", async || read_starts().await.filter(|it| it.lines().count() >= MACHINES)).await;
    assert_eq!(starts.lines().map(String::from).collect::<BTreeSet<_>>(), known);
}

#[tokio::test]
async fn terminating_a_host_leaves_the_machines_that_it_launched() {
    if let Some(state_dir) = other_host::role() {
        run(&ProcessBackend::new(state_dir), &launch("inner", sleeper())).await.unwrap();
        return tokio::time::sleep(Duration::from_secs(300)).await;
    }
    let computer = Computer::new();
    let test = "process::terminating_a_host_leaves_the_machines_that_it_launched";
    let command = OtherHost::command(test, computer.dir.path());
    run(&computer.backend, &launch("host", json!({"command": command}))).await.unwrap();
    let look = async || computer.backend.inspect(&handle("inner")).await.unwrap();
    let inner = eventually("its machine", async || look().await.filter(|it| it.backend_id.is_some())).await;
    remove(&computer.backend, "host").await;
    assert!(is_alive(pid(&inner)));
}

#[tokio::test]
async fn a_stop_that_one_host_began_is_finished_by_the_next() {
    if let Some(state_dir) = other_host::role() {
        let backend = ProcessBackend::new(state_dir).with_stop_grace(Duration::from_secs(2));
        backend.terminate(&handle("web-1")).await.unwrap();
        return other_host::ready();
    }
    let computer = Computer::new();
    let instance = computer.run("web-1", "trap '' TERM; echo up; exec sleep 300").await;
    computer.output("web-1").await;
    drop(OtherHost::start(
        "process::a_stop_that_one_host_began_is_finished_by_the_next",
        computer.dir.path(),
    ));
    computer.backend.list(&"default".into()).await.unwrap();
    eventually("the kill", async || (!is_alive(pid(&instance))).then_some(())).await;
}

#[tokio::test]
async fn the_host_raises_its_limit_on_open_files_but_not_its_machines() {
    if let Some(state_dir) = other_host::role() {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: Some(100), maximum }).unwrap();
        let backend = ProcessBackend::new(state_dir);
        let _past_the_old_limit: Vec<_> = (0..200).map(|_| fs::File::open("/dev/null").unwrap()).collect();
        run(&backend, &launch("web-1", json!({"command": shell("ulimit -n")}))).await.unwrap();
        assert_eq!(getrlimit(Resource::Nofile).current, maximum);
        return other_host::ready();
    }
    let computer = Computer::new();
    let test = "process::the_host_raises_its_limit_on_open_files_but_not_its_machines";
    drop(OtherHost::start(test, computer.dir.path()));
    assert_eq!(computer.output("web-1").await, "100");
}

#[tokio::test]
async fn a_log_that_outgrows_its_limit_keeps_its_end() {
    let computer = Computer::new();
    computer.run("web-1", "exec sleep 300").await;
    let log = computer.path("logs/web-1.log");
    let flood = "line\n".repeat(2_000_000) + "last words\n";
    fs::File::options().append(true).open(&log).unwrap().write_all(flood.as_bytes()).unwrap();
    eventually("the log to shrink", async || (log.metadata().unwrap().len() < 2_000_000).then_some(())).await;
    assert!(computer.output("web-1").await.ends_with("line\nlast words"));
}

#[tokio::test]
async fn a_thousand_machines_get_a_port_each_and_leave_little_behind() {
    let computer = Computer::new();
    let ids: Vec<_> = (0..1100).map(|index| format!("web-{index}")).collect();
    join_all(ids.iter().map(async |id| run(&computer.backend, &launch(id, sleeper())).await.unwrap())).await;
    let listed = computer.backend.list(&"default".into()).await.unwrap();
    assert!(listed.iter().all(|instance| instance.state == InstanceState::Running));
    assert_eq!(listed.iter().map(|instance| instance.port).collect::<BTreeSet<_>>().len(), ids.len());
    remove_all(&computer.backend).await;
    assert!(!listed.iter().any(|instance| is_alive(pid(instance))));
    let left = || ["ports", "processes/.scratch", "logs", "logs/ended"].map(|dir| count(&computer.path(dir)));
    eventually("the remains to go", async || matches!(left(), [0, 0, 1, 1..=100]).then_some(())).await;
}

fn working_dir(instance: &Instance) -> PathBuf {
    fs::read_link(Path::new("/proc").join(pid(instance)).join("cwd")).unwrap()
}

#[tokio::test]
async fn a_machine_gets_an_empty_directory_that_goes_with_it_only_if_it_stays_empty() {
    let computer = Computer::new();
    let tidy = working_dir(&computer.run("tidy", "exec sleep 300").await);
    let writer = working_dir(&computer.run("writer", "echo kept > data; echo up; exec sleep 300").await);
    let released = computer.run("released", "exec sleep 300").await;
    assert_eq!((count(&tidy), &tidy), (0, &computer.path("work/tidy").canonicalize().unwrap()));
    computer.output("writer").await;

    computer.backend.mark(&handle("released"), None).await.unwrap();
    let is_undisturbed = working_dir(&released).is_dir();
    kill(pid(&released));
    remove_all(&computer.backend).await;
    assert!(is_undisturbed && !tidy.exists());
    assert_eq!(fs::read_to_string(writer.join("data")).unwrap(), "kept\n");
}

#[tokio::test]
async fn relative_paths_start_from_the_base_directory() {
    let (computer, base) = (Computer::new(), TempDir::new().unwrap());
    fs::create_dir(base.path().join("bin")).unwrap();
    write_program(&base.path().join("bin/server"), "#!/bin/sh\necho in ${PWD##*/}");
    for (id, machine, output) in [
        ("a", json!({"command": ["./bin/server"]}), "in a"),
        ("b", json!({"command": ["server"], "env": {"PATH": "/absent:bin"}}), "in b"),
        ("c", json!({"command": ["./server"], "dir": "bin"}), "in bin"),
        ("d", json!({"command": ["sh", "server"], "dir": "./bin"}), "in bin"),
    ] {
        let launch = Launch { base_dir: base.path().into(), ..launch(id, machine) };
        computer.backend.validate(&launch.machine, base.path()).await.unwrap();
        run(&computer.backend, &launch).await.unwrap();
        assert_eq!(computer.output(id).await, output);
    }
}

#[tokio::test]
async fn a_command_that_is_meant_for_the_base_directory_is_told_to_set_dir() {
    let (computer, base) = (Computer::new(), TempDir::new().unwrap());
    fs::write(base.path().join("app.py"), "").unwrap();
    fs::create_dir(base.path().join("serve")).unwrap();
    let validate = async |machine| computer.backend.validate(&table(machine), base.path()).await;
    for command in [json!(["sh", "app.py"]), json!(["sh", "--file=./app.py"]), json!(shell("exec sh app.py"))]
    {
        let error = validate(json!({"command": command})).await.unwrap_err().to_string();
        assert!(error.contains("app.py") && error.contains("add dir = "), "{error}");
        validate(json!({"command": command, "dir": "."})).await.unwrap();
    }
    validate(json!({"command": ["sh", "serve", ".", "other.py", base.path().join("app.py")]})).await.unwrap();
}

#[tokio::test]
async fn no_machine_runs_in_the_state_directory_by_any_name() {
    let computer = Computer::new();
    let state = computer.dir.path();
    std::os::unix::fs::symlink(state, computer.path("link")).unwrap();
    for (index, dir) in [json!(state), json!("."), json!("link")].into_iter().enumerate() {
        let launch = launch(&format!("web-{index}"), json!({"command": ["sleep", "300"], "dir": dir}));
        let launch = Launch { base_dir: state.into(), ..launch };
        let checked = computer.backend.validate(&launch.machine, state).await;
        for error in [checked.unwrap_err(), run(&computer.backend, &launch).await.unwrap_err()] {
            assert!(error.to_string().contains("state directory"), "{error}");
        }
    }
}

#[tokio::test]
async fn a_copied_record_is_unproven_and_out_of_reach() {
    let computer = Computer::new();
    let original = computer.run("web-1", "exec sleep 300").await;
    let copy = computer.path("processes/web-2");
    assert!(
        Command::new("cp")
            .arg("-r")
            .arg(computer.path("processes/web-1"))
            .arg(&copy)
            .status()
            .unwrap()
            .success()
    );
    let listed = computer.backend.list(&"default".into()).await.unwrap();
    let inspected = computer.backend.inspect(&handle("web-2")).await;
    computer.backend.terminate(&handle("web-2")).await.unwrap();
    fs::remove_dir_all(copy).unwrap();

    let with = |provenance| listed.iter().filter(|it| it.provenance == provenance).count();
    assert_eq!((with(Provenance::LaunchToken), with(Provenance::Unproven), inspected), (1, 1, Ok(None)));
    assert_eq!(computer.backend.inspect(&handle("web-1")).await, Ok(Some(original)));
}

#[tokio::test]
async fn a_location_is_the_directory_by_any_name_and_asking_writes_nothing() {
    let dir = TempDir::new().unwrap();
    let location = async |name| ProcessBackend::new(dir.path().join(name)).location().await.unwrap();
    let before = location("state").await;
    assert_eq!(count(dir.path()), 0);
    fs::create_dir(dir.path().join("state")).unwrap();
    std::os::unix::fs::symlink("state", dir.path().join("link")).unwrap();
    assert_eq!([location("state").await, location("link").await], [before.clone(), before.clone()]);
    assert_ne!(location("other").await, before);
}

#[tokio::test]
async fn a_host_in_another_pid_namespace_takes_no_running_process_for_gone() {
    if let Some(state_dir) = other_host::role() {
        let backend = ProcessBackend::new(state_dir);
        let state = backend.inspect(&handle("web-1")).await.map(|found| found.map(|it| it.state));
        let ended = backend.terminate(&handle("web-1")).await;
        return println!("{state:?} {ended:?} at {}.", backend.location().await.unwrap());
    }
    if !reeve_support::require(&["root", "unshare"]) {
        return;
    }
    let computer = Computer::new();
    let look_from_elsewhere = || {
        let test = "process::a_host_in_another_pid_namespace_takes_no_running_process_for_gone";
        let mut unshare = Command::new("unshare");
        unshare.args(["--pid", "--fork", "--mount-proc"]).args(OtherHost::command(test, computer.dir.path()));
        String::from_utf8(unshare.output().unwrap().stdout).unwrap()
    };
    let instance = computer.run("web-1", "exec sleep 300").await;
    let here = format!("at {}.", computer.backend.location().await.unwrap());
    let seen = look_from_elsewhere();
    assert!(seen.matches("Err(Unknown(").count() == 2 && !seen.contains(&here), "{seen}");
    assert_eq!(computer.backend.inspect(&handle("web-1")).await.as_ref(), Ok(&Some(instance.clone())));

    // As after the restart of a container, in which the host and its machines ran.
    kill(pid(&instance));
    computer.ended("web-1").await;
    let ended = format!("Ok(Some(Ended)) Ok(()) {here}");
    eventually("the namespace to be empty", async || look_from_elsewhere().contains(&ended).then_some(()))
        .await;
}
