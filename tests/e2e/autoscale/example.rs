//! The stack file of `examples/autoscale`, as the manual has it deployed.

use std::fs;

use reeve_support::docker::IMAGE;
use reeve_support::workspace_dir;

use crate::site::{Park, Site};

#[test]
fn the_example_stack_gets_nodes_and_its_monitor_stays_on_them_when_parked() {
    let Some(site) = Site::start() else { return };
    let example =
        |file: &str| fs::read_to_string(workspace_dir().join("examples/autoscale").join(file)).unwrap();
    let group: toml::Table = example("workers.toml").parse().unwrap();
    let settings = group["policies"]["swarm-autoscale"].as_table().unwrap().to_string();
    site.apply("workers", "max = 10", &settings.replace("30s", "1s"));

    let stack = tempfile::NamedTempFile::new().unwrap();
    fs::write(&stack, example("stack.yml").replace("busybox", IMAGE)).unwrap();
    let docker = |arguments: &[&str]| site.swarm.manager.docker(arguments);
    docker(&["stack", "deploy", "--resolve-image=never", "-c", stack.path().to_str().unwrap(), "batch"]);
    let used: std::collections::BTreeSet<_> =
        site.until_running("batch_worker", 3).into_iter().map(|task| task.node).collect();
    site.until_nodes(Park::Label, used.len(), 1);
    assert_eq!(site.reeve.group("workers").warnings, [""; 0]);

    docker(&["service", "scale", "--detach", "batch_worker=0"]);
    site.until_nodes(Park::Label, 0, used.len() + 1);
    site.until_running("batch_monitor", used.len() + 1);
}
