//! Bringing a host to the state that `tests/fixtures/stores/README.md` describes, and saving it.

use std::fs;
use std::path::Path;
use std::process::Command;

use reeve_model::status::{HandlerState, Phase};
use reeve_support::host::Stage;
use reeve_support::workspace_dir;

use super::stand_ins::{NO_BOOT, boot_id, token_of};
use super::{NOWHERE, computer, copy, move_records, report};
use crate::harness::{REEVE, group, handler, launch, run, succeed};

pub fn write(fixture: &Path) {
    let stage = Stage::new(REEVE);
    stage.write(
        "policies.d/note.toml",
        format!("priority = 2\nserial = true\n{}", handler("echo $REEVE_MACHINE_ID >>ledger")),
    );
    // It lets the first machine through, and holds the next until the file `open` is there.
    let gate = "[ -e open ] || { [ ! -e passed ] && : >passed; } || exit 75";
    stage.write("policies.d/gate.toml", format!("priority = 1\n{}", handler(gate)));
    let mut host = launch(&stage).start();
    let client = host.client();

    let web =
        |release| group("web", 3, release, "policies.note = {}\npolicies.gate = {}\nhealth.exec = ['true']");
    let api = |release| group("api", 2, release, "min = 1\ndisruption.canary = 1");
    // With `after`, its record has format 2.
    let db = "after = ['jobs']\nmember.a.env.SEED = true\npolicies.max-lifetime.max_age = '36500d'";
    let db = group("db", 2, 1, db).replace("size = 2", "members = ['a', 'b']");
    for file in [web(1), api(1), group("jobs", 1, 1, ""), db] {
        client.apply(&file, &["--wait"]).success();
    }
    succeed(&host, &format!("machine protect {}", stage.machines_of("db")[0].id));
    succeed(&host, "rollout pause db");
    client.apply(&group("jobs", 1, 2, "").replace("'sleep', '600'", "'false'"), &["--wait"]).failure(1, "");
    host.apply(&api(2));
    host.apply(&web(2));
    client.wait_group("jobs", "to lose its failed machine", |it| it.total == 1);
    client.wait_group("api", "to hold at its canary", |it| {
        (it.phase, it.total, it.updated) == (Phase::Paused, 2, 1)
    });
    client.wait_group("web", "to hold at its second machine", |it| {
        let states = it.disruptions.iter().flat_map(|it| &it.handlers).map(|it| it.state);
        (it.total, it.ready, it.updated) == (4, 4, 2)
            && states.eq([HandlerState::Done, HandlerState::Pending])
    });
    succeed(&host, "backup backup.json");
    stage.write("report.json", format!("{:#}\n", report(&host)));
    assert!(host.terminate().success());

    // A process of another boot is known to be gone, so no host will signal its id.
    for machine in stage.machines() {
        let token = token_of(&stage, &machine.id);
        fs::rename(&token, token.to_str().unwrap().replace(&boot_id(), NO_BOOT)).unwrap();
    }
    for part in ["state/clusters", "state/processes", "policies.d"] {
        fs::create_dir_all(fixture.join(part)).unwrap();
        copy(&stage.path(part), &fixture.join(part));
    }
    for file in ["report.json", "backup.json", "ledger", "passed"] {
        fs::copy(stage.path(file), fixture.join(file)).unwrap();
    }
    move_records(fixture, [stage.dir().to_str().unwrap(), &computer()], NOWHERE);
    // A link to the leader's URL, which leads nowhere once the lease has ended.
    let _ = fs::remove_file(fixture.join("state/clusters/default/leader"));
    for local in [stage.dir(), &workspace_dir(), Path::new(REEVE), Path::new(&boot_id())] {
        let found = run(Command::new("grep").arg("-rF").arg(local).arg(fixture));
        assert_eq!(found.code, Some(1), "{found}");
    }
}
