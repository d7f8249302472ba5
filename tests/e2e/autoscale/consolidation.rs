//! Closing a thinly used node of a real Swarm.

use reeve_support::wait_until;

use crate::site::{Park, Site};

#[test]
fn a_thin_node_is_closed_reopened_for_work_and_removed_once_empty_with_no_task_killed() {
    let Some(site) = Site::start() else { return };
    let settings = "generic = { gpu = 2 }; consolidate = 'close'; close_below = 0.6; close_after = '1s'";
    site.apply("workers", "max = 3", &format!("{settings}; terminate_after = '0s'"));
    let run = |name: &str, gpus| site.run(&Park::Label.service(name).gpus(gpus));
    let (full, thin) = (run("full", 2), run("thin", 1));
    let until_closed = || {
        wait_until("the node to be closed", || {
            site.manager.node(&thin.node).unwrap().availability == "pause"
        });
    };
    until_closed();
    assert_eq!(site.run(&Park::Label.service("light")).node, full.node, "Swarm would have spread it");

    assert_eq!(run("returning", 1).node, thin.node);
    site.manager.remove("returning");
    until_closed();
    assert_eq!(site.manager.running("thin")[0].id, thin.id);

    site.manager.remove("thin");
    site.until_removed(&thin.node);
    assert_eq!((site.manager.joins(), &site.manager.running("full")[0].id), (2, &full.id));
    assert_eq!(site.manager.history(&full.node), ["drain", "active"]);
}
