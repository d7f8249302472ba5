//! One cluster, one set of policies.

use std::fs;
use std::time::{Duration, Instant};

use reeve_model::policy::{CopyState, MAX_MODULE_SIZE};
use reeve_model::status::{Phase, PolicyState};
use reeve_support::host::Host;
use reeve_support::{assert_says, padded, require, wait_until};

use crate::stage::{Cluster, Operator, Peer, SHORT_LEASE};

/// Makes the ledger's handler a module of about this size, in a folder that is no host's. Gives its path.
fn witness_module(cluster: &Cluster, size: usize) -> String {
    let shared = cluster.stage.policy_dir().join("witness.toml");
    let sidecar =
        fs::read_to_string(&shared).unwrap().replace("module = 'builtin:run-command'", "scope = 'all'");
    fs::remove_file(shared).unwrap();
    cluster.stage.write("mine/witness.toml", sidecar);
    let module = padded(reeve_wasm::builtin_module("run-command").unwrap(), size);
    cluster.stage.write("mine/witness.wasm", module).display().to_string()
}

/// Copies that module and its sidecar into a policy directory.
fn drop_witness(cluster: &Cluster, directory: &str) {
    for file in ["witness.toml", "witness.wasm"] {
        cluster
            .stage
            .write(format!("{directory}/{file}"), fs::read(cluster.stage.path("mine").join(file)).unwrap());
    }
}

#[track_caller]
fn until_copy(asked: &Host, host: &Host, state: CopyState) {
    asked.client().wait_status(&format!("the copy to be {state}"), |status| {
        let witness = status.policies.into_iter().find(|it| it.info.name.as_str() == "witness")?;
        (witness.hosts.get(host.url()) == Some(&state)).then_some(())
    });
}

/// Rolls two machines, and gives how many calls of the handler that took.
fn handled_in_a_rollout(cluster: &Cluster, leader: &Host, release: &str) -> usize {
    let before = cluster.ledger.handlings().len();
    leader.client().roll_out(&cluster.web(2, release));
    cluster.ledger.until_running(&[release; 2]);
    cluster.ledger.handlings().len() - before
}

on_each_coordinator!(a_host_with_an_empty_disk_runs_the_handler_that_was_dropped_on_a_killed_leader);
fn a_host_with_an_empty_disk_runs_the_handler_that_was_dropped_on_a_killed_leader(mut cluster: Cluster) {
    cluster.set(SHORT_LEASE);
    witness_module(&cluster, 1 << 20);
    let ([mut old], successor) = (cluster.hosts(), cluster.bare_host("second"));
    old.client().roll_out(&cluster.web(3, "1"));
    let machines = cluster.ledger.running();
    drop_witness(&cluster, "policies.d");
    until_copy(&old, &successor, CopyState::Ready);
    assert_says(&successor.client().ok(&["policy", "list"]), &["2/2", successor.url()]);

    cluster.ledger.hold_handler_after(1);
    old.client().ok(&["apply", &cluster.web(3, "2")]);
    cluster.ledger.handling(1);
    old.kill();
    cluster.ledger.handling(2);
    cluster.ledger.release_handler();
    cluster.ledger.until_running(&["2"; 3]);
    let handlings = cluster.ledger.handlings();
    assert!(
        machines.iter().all(|machine| handlings.iter().any(|it| it.machine == machine.id)),
        "{handlings:?}"
    );
    assert_eq!([handlings[2].by, handlings[3].by], [successor.pid(); 2]);
}

#[test]
fn a_policy_is_installed_through_any_host_changed_part_by_part_and_uninstalled() {
    let cluster = Cluster::on_file();
    let module = witness_module(&cluster, 1 << 20);
    let ([leader], follower) = (cluster.hosts(), cluster.bare_host("second"));
    leader.client().wait_hosts(2);
    leader.client().roll_out(&cluster.web(2, "1"));
    let (client, sidecar) =
        (follower.client(), fs::read_to_string(module.replace(".wasm", ".toml")).unwrap());
    assert_says(&client.ok(&["policy", "install", &module]), &["witness is installed", "ready on 2 of 2"]);
    client.ok(&["leader", "step-down"]);
    assert_eq!(handled_in_a_rollout(&cluster, &follower, "2"), 2);

    // Nothing that does not load replaces it.
    let bytes = fs::read(&module).unwrap();
    let half = cluster.stage.write("half.wasm", &bytes[..bytes.len() / 2]).display().to_string();
    client.run(&["policy", "install", &half, "--name", "witness"]).failure(1, "truncated");
    let mistyped = cluster.file("it.toml", "priorty = 1");
    client.run(&["policy", "install", &module, "--sidecar", &mistyped]).failure(1, "did you mean `priority`");
    let large = cluster.file("it.toml", &format!("{sidecar}\n#{}", "x".repeat(300_000)));
    client.run(&["policy", "install", &module, "--sidecar", &large]).failure(1, "256 KiB");
    client.run(&["policy", "install", &module, "--name", "a/b"]).failure(1, "not a valid name");
    assert_eq!(handled_in_a_rollout(&cluster, &follower, "3"), 2);

    let shadow = cluster.file("it.toml", &format!("\u{FEFF}mode = 'shadow'\r\n{sidecar}"));
    assert_says(
        &client.ok(&["policy", "install", &shadow, "--name", "witness"]),
        &["in shadow", "the module that it had"],
    );
    let alone = cluster.stage.write("alone/witness.wasm", padded(&bytes, 2 << 20)).display().to_string();
    assert_says(&client.ok(&["policy", "install", &alone]), &["in shadow", "the sidecar that it had"]);
    assert_eq!(handled_in_a_rollout(&cluster, &follower, "4"), 0);

    client.ok(&["policy", "install", &module]);
    client.ok(&["policy", "uninstall", "witness"]);
    client.run(&["policy", "uninstall", "witness"]).failure(1, "does not name");
    client.run(&["policy", "uninstall", "drain"]).failure(1, "built in");
    follower.stop();
    assert_eq!(handled_in_a_rollout(&cluster, &leader, "5"), 0);
}

#[test]
fn a_hosts_own_file_wins_there_and_is_a_finding_but_a_broken_one_replaces_nothing() {
    let cluster = Cluster::on_file();
    let module = witness_module(&cluster, 1 << 20);
    let ([first], second) = (cluster.hosts(), cluster.bare_host("second"));
    first.client().wait_hosts(2);
    first.client().ok(&["policy", "install", &module]);
    first.client().roll_out(&cluster.web(2, "1"));
    cluster.stage.write(
        "second/policies.d/witness.toml",
        "module = 'builtin:run-command'\nallow.exec = ['true']\nsettings.command = ['true']",
    );
    until_copy(&first, &second, CopyState::Differs);
    assert_says(&first.run(&["doctor"]).stdout, &["policies differ", "witness"]);
    first.client().ok(&["leader", "step-down"]);
    assert_eq!(handled_in_a_rollout(&cluster, &second, "2"), 0);
    assert_says(&second.client().ok(&["status"]), &["own files of policy witness differ"]);

    fs::remove_file(cluster.stage.path("second/policies.d/witness.toml")).unwrap();
    until_copy(&first, &second, CopyState::Ready);
    for (bytes, cause) in [(1000, "truncated"), (usize::MAX, "has no sidecar")] {
        let whole = fs::read(&module).unwrap();
        cluster.stage.write("second/policies.d/witness.wasm", &whole[..bytes.min(whole.len())]);
        wait_until(cause, || second.client().ok(&["policy", "list"]).contains(cause));
        assert_eq!(handled_in_a_rollout(&cluster, &second, cause), 2);
    }
}

#[test]
fn a_damaged_copy_is_fetched_again_and_one_that_no_host_has_holds_disruptions() {
    if !require(&["root"]) {
        return;
    }
    let cluster = Cluster::on_file();
    let module = witness_module(&cluster, 1 << 20);
    let ([first], mut second) = (cluster.hosts(), cluster.bare_host("second"));
    first.client().wait_hosts(2);
    first.client().ok(&["policy", "install", &module]);
    first.client().roll_out(&cluster.web(2, "1"));
    let folder = fs::read_dir(cluster.stage.path("second/copies/default")).unwrap();
    let copy = folder.flatten().map(|it| it.path()).find(|it| it.extension().unwrap() == "wasm").unwrap();
    let damage = |host: &mut Host| {
        assert!(host.terminate().success());
        // Only the padding changes, so it would still load.
        let mut bytes = fs::read(&copy).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(&copy, bytes).unwrap();
    };
    damage(&mut second);
    second.restart();
    wait_until("the copy to be mended", || fs::read(&copy).unwrap() == fs::read(&module).unwrap());

    damage(&mut second);
    first.stop();
    second.restart();
    second.client().ok(&["apply", &cluster.web(2, "2")]);
    second.client().wait_group("web", "to be held", |group| {
        group.phase == Phase::Blocked && group.waiting_on.concat().contains("no host can supply")
    });
    second.run(&["status", "--check"]).failure(1, "witness");
    cluster.ledger.until_running(&["1"; 2]);
    second.client().ok(&["policy", "install", &module]);
    cluster.ledger.until_running(&["2"; 2]);
    assert_eq!(cluster.ledger.handlings().len(), 2);
}

#[test]
fn a_handler_that_is_still_loading_is_not_skipped_by_the_next_leader() {
    let mut cluster = Cluster::on_file();
    cluster.set(SHORT_LEASE);
    let module = witness_module(&cluster, 1 << 20);
    let ([mut first], second) = (cluster.hosts(), cluster.bare_host("second"));
    first.client().roll_out(&cluster.web(2, "1"));
    // Its sidecar never arrives, so it stays as a module that is being compiled would.
    cluster.stage.write("policies.d/witness.toml.part", "");
    cluster.stage.write("policies.d/witness.wasm", fs::read(&module).unwrap());
    until_copy(&first, &second, CopyState::Copying);
    first.client().ok(&["apply", &cluster.web(2, "2")]);
    first.run(&["leader", "step-down"]).failure(1, "does not have policy witness ready");

    first.kill();
    assert!(second.client().until_phase(Phase::Blocked).waiting_on.concat().contains("lacks witness.wasm"));
    cluster.ledger.until_running(&["1"; 2]);
    second.client().ok(&["policy", "install", &module]);
    cluster.ledger.until_running(&["2"; 2]);
    assert_eq!(cluster.ledger.handlings().len(), 2);
}

#[test]
fn the_stale_files_of_the_last_host_neither_replace_a_policy_nor_take_it_with_them() {
    let cluster = Cluster::on_file();
    cluster.stage.write("second/policies.d/witness.toml", "module = 'builtin:drain'");
    let ([first], second) = (cluster.hosts(), cluster.bare_host("second"));
    until_copy(&first, &second, CopyState::Differs);
    first.stop();
    assert_eq!(handled_in_a_rollout(&cluster, &second, "1"), 0);
    fs::remove_file(cluster.stage.path("second/policies.d/witness.toml")).unwrap();
    until_copy(&second, &second, CopyState::Ready);
    assert_eq!(handled_in_a_rollout(&cluster, &second, "2"), 2);
}

#[test]
fn installing_over_other_files_loses_no_sidecar_and_leaves_every_host_fit_to_lead() {
    let cluster = Cluster::on_file();
    let ([first], _second) = (cluster.hosts(), cluster.bare_host("second"));
    let (client, own) = (first.client(), cluster.stage.policy_dir().join("witness.toml"));
    let module =
        cluster.stage.write("a.wasm", reeve_wasm::builtin_module("drain").unwrap()).display().to_string();
    client.run(&["policy", "install", &module, "--name", "witness"]).failure(1, "is for a built-in");
    client.ok(&["policy", "install", &cluster.file("it.toml", "mode = 'shadow'"), "--name", "drain"]);
    assert_says(&client.ok(&["policy", "install", &module, "--name", "drain"]), &["in shadow"]);

    let shadow = cluster.file("it.toml", &format!("mode = 'shadow'\n{}", fs::read_to_string(&own).unwrap()));
    assert_says(&client.ok(&["policy", "install", &shadow, "--name", "witness"]), &["win there"]);
    fs::remove_file(own).unwrap();
    until_copy(&first, &first, CopyState::Ready);
    client.ok(&["leader", "step-down"]);
}

#[test]
fn a_shadow_policy_holds_nothing_before_it_has_loaded() {
    let cluster = Cluster::on_file();
    let [host] = cluster.hosts();
    host.client().roll_out(&cluster.web(2, "1"));
    cluster.stage.write("policies.d/trial.toml", "mode = 'shadow'");
    wait_until("it to be seen", || host.client().ok(&["policy", "list"]).contains("trial"));
    assert_eq!(handled_in_a_rollout(&cluster, &host, "2"), 2);

    // A sidecar that stays open keeps its policy from loading, as a long compilation would.
    let mut open = fs::File::create(cluster.stage.path("policies.d/slow.toml")).unwrap();
    std::io::Write::write_all(&mut open, b"mode = 'shadow'\n").unwrap();
    cluster.stage.write("policies.d/slow.wasm", reeve_wasm::builtin_module("drain").unwrap());
    let is_compiling = || host.status().policies.iter().any(|it| it.state == PolicyState::Compiling);
    wait_until("it to be compiling", is_compiling);
    assert_eq!(handled_in_a_rollout(&cluster, &host, "3"), 2);
    assert_says(&host.client().ok(&["policy", "list"]), &["slow", "compiling"]);
}

#[test]
fn the_largest_module_is_copied_without_delaying_the_lease_or_a_repair() {
    let mut cluster = Cluster::on_file();
    cluster.set(SHORT_LEASE);
    let module = witness_module(&cluster, MAX_MODULE_SIZE);
    let ([leader], follower) = (cluster.hosts(), cluster.bare_host("second"));
    leader.client().wait_hosts(2);
    leader.client().roll_out(&cluster.web(1, "1"));
    let epoch = leader.client().leader().epoch;

    let (began, mut slowest) = (Instant::now(), Duration::ZERO);
    let mut install = follower.client().spawn(&["policy", "install", &module]);
    while !install.has_ended() {
        // Machines that end soon after they start are backed off, so each of these is one more.
        let (size, asked) = (cluster.ledger.running().len() + 1, Instant::now());
        leader.client().ok(&["scale", "web", &size.to_string()]);
        wait_until("a launch", || cluster.ledger.running().len() == size);
        slowest = slowest.max(asked.elapsed());
        std::thread::sleep(Duration::from_millis(500));
    }
    assert_says(install.wait().success(), &["ready on 2 of 2"]);
    assert!(slowest < began.elapsed() / 3, "a launch took {slowest:?} of {:?}", began.elapsed());
    assert_eq!(leader.client().leader().epoch, epoch);
    println!("copied in {:?}, slowest launch meanwhile {slowest:?}", began.elapsed());
}
