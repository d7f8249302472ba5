//! `examples/aws`, as far as an emulator goes: from the seed to the launch of all other instances.

use std::collections::BTreeSet;

use reeve_support::docker::Network;
use reeve_support::moto::{self, Moto, Proxy};
use reeve_support::swarm::node_id;
use reeve_support::{assert_says, certificates, require, wait_until};
use serde_json::Value;

use crate::engines::permit;
use crate::operator::Reeve;

const MANAGERS: &str = include_str!("../../../../examples/aws/managers.toml");
const WORKERS: &str = include_str!("../../../../examples/aws/workers.toml");
const POLICY: &str = include_str!("../../../../examples/aws/iam-policy.json");

const SEED_ADDRESS: &str = "10.77.0.10";

/// Stands in for each program that the user data runs. `dnf` finds its lock taken once, and only the
/// second manager answers.
const STAND_INS: &str = r#"
dnf() { [ -e locked ] || ! touch locked; }
docker() { case "$*" in *info*) cat state 2>/dev/null ;; *join*second) echo active >state ;; *) return 1 ;; esac; }
mkdir() { :; }; systemctl() { :; }; sleep() { :; }
"#;

#[test]
fn the_user_data_joins_although_a_lock_is_taken_and_a_manager_is_gone() {
    let script = WORKERS.split("'''").nth(1).unwrap().replace("{{reeve.swarm_managers}}", "first second");
    let (script, folder) = (script.replace("/etc/docker/", ""), tempfile::tempdir().unwrap());
    let mut bash = std::process::Command::new("timeout");
    let status =
        bash.args(["20", "bash", "-c", &format!("{STAND_INS}{script}")]).current_dir(&folder).status();
    assert!(status.unwrap().success() && folder.path().join("state").exists());
}

#[test]
fn the_seed_is_adopted_and_the_rest_launched_with_the_calls_that_the_policy_allows() {
    let (true, Some(_permit)) = (require(moto::NEEDS), permit()) else { return };
    let seed = Network::start().start_machine("seed", &["--init", "--unlabelled", "--address", SEED_ADDRESS]);
    // The managers' health check goes to the instances' addresses, so it must stay in here.
    let _inside = seed.enter();
    let moto = Moto::start();
    let proxy = Proxy::start(&moto);
    let subnets = moto.create_subnets("10.77.0.0/24", &["10.77.0.0/26", "10.77.0.64/26", "10.77.0.128/26"]);
    let security_group = moto
        .call("CreateSecurityGroup", &[("GroupName", "reeve"), ("GroupDescription", "Swarm")])
        .text("groupId");
    moto.create_instance_profile("reeve-manager");
    let placed = [("SubnetId", &*subnets[0]), ("PrivateIpAddress", SEED_ADDRESS)];
    moto.create_instance_with(&placed, &[("Name", "seed"), ("reeve.cluster", "default")]);
    let image = moto.images().swap_remove(0);
    let values = [
        ("YOUR_IMAGE", &image),
        ("YOUR_SECURITY_GROUP", &security_group),
        ("YOUR_SUBNET_A", &subnets[0]),
        ("YOUR_SUBNET_B", &subnets[1]),
        ("YOUR_SUBNET_C", &subnets[2]),
    ];
    let filled =
        |file: &str| values.iter().fold(file.to_owned(), |file, (name, value)| file.replace(name, value));

    let mut environment = moto::environment(proxy.url()).to_vec();
    environment.push(("DOCKER_HOST", seed.host()));
    environment.push(("REEVE_COORDINATOR", "swarm".into()));
    environment.push(("REEVE_LISTEN", format!("{SEED_ADDRESS}:7370")));
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name).display().to_string();
    let names = ["REEVE_TLS_CA", "REEVE_TLS_CERT", "REEVE_TLS_KEY"];
    for (name, pem) in names.into_iter().zip(certificates(SEED_ADDRESS)) {
        std::fs::write(file(name), pem).unwrap();
        environment.push((name, file(name)));
    }
    // The health check trusts the system's authorities, to which `install-host.sh` adds this one.
    environment.push(("SSL_CERT_FILE", file("REEVE_TLS_CA")));
    let reeve = Reeve::start(&environment);
    reeve.apply(&filled(MANAGERS));
    reeve.run(&["machine", "adopt", "managers", "seed"]);
    reeve.until_it_says("managers", "would launch 2 machines");
    reeve.until("managers", "to find the seed ready", |group| group.ready == 1);
    assert_eq!(reeve.only("managers", "node"), node_id(&seed));

    reeve.apply(&filled(MANAGERS).replace("mode = \"observe\"", "mode = \"manage\""));
    reeve.apply(&filled(WORKERS));
    let token = seed.docker(&["swarm", "join-token", "--quiet", "worker"]);
    for name in ["managers", "workers"] {
        wait_until("three instances", || moto.living("reeve.group", name).len() == 3);
        let instances = moto.living("reeve.group", name);
        assert_eq!(instances.iter().map(|it| &it.subnet).collect::<BTreeSet<_>>().len(), 3);
        for launched in instances.iter().filter(|it| it.private_ip != SEED_ADDRESS) {
            let user_data = moto.user_data(&launched.id);
            assert_says(
                &user_data,
                &[&format!("--token {token} "), &format!("manager in {SEED_ADDRESS}:2377;")],
            );
            assert!(user_data.contains(&format!("\"reeve.machine={}\"", launched.tags["reeve.machine"])));
        }
    }
    reeve.destroy("workers");
    assert_eq!(moto.living("reeve.group", "workers"), []);

    let policy = serde_json::from_str::<Value>(POLICY).unwrap().to_string();
    for action in proxy.actions() {
        assert!(policy.contains(&format!("\"ec2:{action}\"")), "the policy lacks {action}");
    }
}
