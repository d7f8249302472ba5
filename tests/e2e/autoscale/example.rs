//! The stack file of `examples/autoscale`, as the manual has it deployed.

use std::fs;

use reeve_support::docker::IMAGE;
use reeve_support::workspace_dir;

use crate::site::{Park, Site, Task};

fn example(file: &str) -> String {
    fs::read_to_string(workspace_dir().join("examples/autoscale").join(file)).unwrap()
}

/// Applies the example's policies, with shorter waits, to machines that can run here.
fn apply(site: &Site, image: &str) {
    let group: toml::Table = example("workers.toml").parse().unwrap();
    let policies = group["policies"].as_table().unwrap();
    assert_eq!(policies.len(), 1, "another policy would be left out");
    let settings = policies["swarm-autoscale"].as_table().unwrap().to_string();
    site.apply(
        "workers",
        &format!("max = 10; machine.env.IMAGE = '{image}'"),
        &settings.replace("30s", "1s"),
    );
}

fn deploy(site: &Site) {
    let stack = tempfile::NamedTempFile::new().unwrap();
    fs::write(&stack, example("stack.yml").replace("busybox", IMAGE)).unwrap();
    let path = stack.path().to_str().unwrap();
    site.swarm.manager.docker(&["stack", "deploy", "--resolve-image=never", "-c", path, "batch"]);
}

#[test]
fn a_new_image_waits_for_the_jobs_of_the_example() {
    let Some(site) = Site::start() else { return };
    apply(&site, "old");
    deploy(&site);
    let jobs = site.until_running("batch_worker", 3);
    apply(&site, "new");
    site.reeve.host.client().wait_group("workers", "to wait for the jobs", |group| {
        group.updated > 0 && group.waiting_on.concat().contains("waiting for a job to end")
    });
    assert!(jobs.iter().all(|job| !site.manager.history(&job.node)[1..].contains(&"drain".into())));
    assert_eq!(
        site.manager.tasks("batch_worker").iter().map(Task::is_running).collect::<Vec<_>>(),
        [true; 3]
    );
}

#[test]
fn the_example_stack_gets_nodes_and_its_monitor_stays_on_them_when_parked() {
    let Some(site) = Site::start() else { return };
    apply(&site, "old");
    deploy(&site);
    let used: std::collections::BTreeSet<_> =
        site.until_running("batch_worker", 3).into_iter().map(|task| task.node).collect();
    site.until_nodes(Park::Label, used.len(), 1);
    assert_eq!(site.reeve.group("workers").warnings, [""; 0]);

    site.swarm.manager.docker(&["service", "scale", "--detach", "batch_worker=0"]);
    site.until_nodes(Park::Label, 0, used.len() + 1);
    site.until_running("batch_monitor", used.len() + 1);
}
