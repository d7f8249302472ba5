//! Deploying from CI: folders, variables, order, and the commands that a pipeline waits with.

use std::fs;
use std::path::Path;
use std::process::Command;

use reeve_model::event::{Event, EventKind};
use reeve_model::status::{ConditionKind, Phase};
use reeve_support::host::{Host, Output, Stage};
use reeve_support::workspace_dir;

use crate::harness::{REEVE, add_policy, group, handler, launch, run, succeed};

const QUICK: &str = "health.stable_for = '100ms'";

fn releases(stage: &Stage, group: &str) -> Vec<String> {
    stage.machines_of(group).iter().map(|it| it.env["RELEASE"].clone()).collect()
}

/// The folder `groups`, in which `a-workers` comes after `managers`, against the order of their names.
fn write_folder(stage: &Stage, managers: &str) {
    fs::create_dir_all(stage.path("groups")).unwrap();
    for (name, more) in [("a-workers", "after = ['managers']"), ("managers", managers)] {
        let file = group(name, 1, 0, &format!("{QUICK}\n{more}")).replace("= 0", "= '{{reeve.var.release}}'");
        stage.write(format!("groups/{name}.toml"), file);
    }
    stage.write("groups/._managers.toml", [0, 5, 22, 7]);
    stage.write("groups/README.md", "# Groups");
    stage.write("groups/group.schema.json", r#"{"$defs": {}}"#);
}

fn on_folder(host: &Host, command: &str, release: u32, flags: &[&str]) -> Output {
    host.run(&[&[command, "groups", "--var", &format!("release={release}")], flags].concat())
}

#[test]
fn the_example_plans_with_a_read_token_and_applies_with_an_admin_token() {
    let stage = Stage::new(REEVE);
    let host = launch(&stage).start();
    let example = workspace_dir().join("examples/pipeline");
    run(Command::new("cp").arg("-r").arg(&example).arg(stage.path("repository"))).success();
    let workflow = fs::read_to_string(example.join("workflow.yml")).unwrap();
    let steps: Vec<_> = workflow.lines().filter_map(|line| line.trim().strip_prefix("- run: ")).collect();
    let [reader, admin] =
        ["read", "admin"].map(|role| succeed(&host, &format!("token create {role} --role {role}")));
    let step = |index: usize, token: &str| {
        let path = format!("{}:/usr/bin:/bin", Path::new(REEVE).parent().unwrap().display());
        let variables = [("PATH", &*path), ("REEVE_URL", host.url()), ("REEVE_TOKEN", token.trim())];
        let mut shell = Command::new("sh");
        shell.env_clear().envs(variables).env("HOME", stage.dir());
        run(shell.args(["-c", steps[index]]).current_dir(stage.path("repository")))
    };
    for release in ["1", "2"] {
        stage.write("repository/RELEASE", release);
        assert!(step(0, &reader).success().ends_with("Merging changes the fleet.\n"));
        step(1, &reader).failure(1, "this needs admin");
        step(1, &admin).success();
        assert_eq!([releases(&stage, "api"), releases(&stage, "admin")].concat(), [release; 4]);
        assert!(step(0, &reader).success().ends_with("Merging changes nothing.\n"));
    }
    stage.write("repository/groups/new.toml", "name = ");
    step(0, &reader).failure(1, "new.toml:1");
}

#[test]
fn a_group_rolls_only_after_the_one_before_it_is_steady_at_what_was_applied() {
    let stage = Stage::new(REEVE);
    let host = launch(&stage).start();
    let go = stage.path("go");
    add_policy(&stage, &host, "gate", &handler(&format!("test -e {} || exit 75", go.display())));
    write_folder(&stage, "policies.gate = {}");
    assert_eq!(on_folder(&host, "plan", 1, &["--exit-code"]).code, Some(3));
    on_folder(&host, "apply", 1, &["--wait"]).success();
    on_folder(&host, "plan", 1, &["--exit-code"]).success();

    let is_held = |words: &str| {
        host.client().wait_group("a-workers", words, |group| {
            group.condition(ConditionKind::AfterGroup).is_some_and(|why| why.contains(words))
        });
        assert_eq!(releases(&stage, "a-workers"), ["1"]);
    };
    on_folder(&host, "apply", 2, &[]).success();
    host.client().wait_group("managers", "a successor", |group| group.ready == 2);
    is_held("managers, which is not steady");

    succeed(&host, "rollout undo managers");
    stage.write("go", "");
    host.wait_steady("managers");
    is_held("undone");
    // The next merge does not bring back what was undone.
    on_folder(&host, "apply", 2, &["--wait"]).failure(1, "group managers is left as it is");
    assert_eq!(releases(&stage, "managers"), ["1"]);

    on_folder(&host, "apply", 3, &["--wait"]).success();
    assert_eq!([releases(&stage, "managers"), releases(&stage, "a-workers")], [["3"], ["3"]]);
    let events = host.client().events();
    let is = |event: &Event, group: &str, kind| event.group == Some(group.into()) && event.kind == kind;
    let steady = events.iter().rposition(|it| is(it, "managers", EventKind::Completed));
    assert!(events.iter().position(|it| is(it, "a-workers", EventKind::Disruption)) > steady);

    for name in ["managers", "a-workers"] {
        succeed(&host, &format!("rollout undo {name} --wait"));
        assert_eq!(releases(&stage, name), ["1"]);
    }
}

#[test]
fn one_bad_file_or_a_cycle_applies_nothing() {
    let stage = Stage::new(REEVE);
    let host = launch(&stage).start();
    write_folder(&stage, "");
    for (file, words) in [
        (group("z", 1, 1, "sise = 2"), "z.toml:4"),
        (group("z", 1, 1, "policies.absent = {}"), "there is no policy absent"),
        (
            group("z", 1, 1, "machine.dir = '{{reeve.var.dir}}'")
                .replace("[machine]\ncommand", "machine.command")
                .replace("env.", "machine.env."),
            "--var dir=VALUE",
        ),
        (group("managers", 1, 1, ""), "both describe group managers"),
        (group("z", 1, 1, "after = ['z']"), "itself"),
    ] {
        stage.write("groups/z.toml", file);
        on_folder(&host, "apply", 1, &[]).failure(1, words);
        on_folder(&host, "plan", 1, &["--exit-code"]).failure(1, words);
    }
    fs::remove_file(stage.path("groups/z.toml")).unwrap();
    write_folder(&stage, "after = ['a-workers']");
    on_folder(&host, "apply", 1, &[]).failure(1, "a-workers after managers after a-workers");
    fs::create_dir(stage.path("empty")).unwrap();
    host.run(&["apply", "empty"]).failure(1, "has no .toml or .json file");
    assert_eq!((host.status().groups, stage.machines()), (vec![], vec![]));

    // The host refuses a cycle too, and a folder may turn an order around.
    host.apply(&group("a", 0, 1, "after = ['b']"));
    host.client().apply(&group("b", 0, 1, "after = ['a']"), &[]).failure(1, "b after a after b");
    stage.write("a.toml", group("a", 0, 1, ""));
    stage.write("b.toml", group("b", 0, 1, "after = ['a']"));
    succeed(&host, "apply b.toml a.toml");
    assert_eq!(host.status().groups[1].after, ["a".into()]);
}

#[test]
fn what_get_prints_is_the_file_again() {
    let stage = Stage::new(REEVE);
    let host = launch(&stage).start();
    let all = "after = ['x']\nhealth = { http = 'http://127.0.0.1:1/', headers.a = 'b' }\ntraffic.port = 80\n\
               disruption = { canary = '10%', max_surge = 2 }\nsignals.load.url = 'http://127.0.0.1:1/'\n\
               policies.max-lifetime.max_age = '1d'\nnotify.chat.url = 'http://127.0.0.1:1/'";
    let members =
        group("db", 0, 1, "members = ['a', 'b']\nmember.b.env.X = \"\\u001b'\\n\"").replace("size = 0", "");
    let autoscaled = group("auto", 0, 1, "max = 4\nswarm.role = 'worker'").replace("size = 0", "");
    let provided =
        "name = 'far'\nbackend = 'exec'\nsize = 0\nmachine = { command = ['false'], settings.a = 1 }";
    for (name, file) in
        [("web", group("web", 0, 1, all)), ("db", members), ("auto", autoscaled), ("far", provided.into())]
    {
        host.apply(&file);
        for (flag, saved) in [("", "got.toml"), (" --json", "got.json")] {
            stage.write(saved, succeed(&host, &format!("get {name}{flag}")));
            succeed(&host, &format!("plan {saved} --exit-code"));
            assert!(succeed(&host, &format!("apply {saved}")).contains("is unchanged"), "{name}");
        }
    }
    host.run(&["get", "wbe"]).failure(1, "there is no group wbe");
}

#[test]
fn a_pipeline_waits_for_a_canary_restarts_a_group_and_reads_recent_events() {
    let stage = Stage::new(REEVE);
    let host = launch(&stage).start();
    let file = |release| group("web", 2, release, &format!("{QUICK}\ndisruption.canary = 1"));
    host.apply(&file(1));
    succeed(&host, "wait web --for steady");
    host.run(&["wait", "web", "--for", "canary"]).failure(1, "has no canary");
    host.run(&["wait", "wbe"]).failure(1, "there is no group wbe");

    host.apply(&file(2));
    succeed(&host, "wait web --for canary");
    assert_eq!(host.status().groups[0].phase, Phase::Paused);
    host.run(&["wait", "web", "--timeout", "1500ms"]).failure(1, "timed out");
    succeed(&host, "rollout promote web");
    let recent: Vec<Event> = host.run(&["events", "--since", "1400ms", "--json"]).json();
    assert!(recent.iter().all(|it| it.kind != EventKind::Applied), "{recent:#?}");
    assert!(succeed(&host, "events --since 1h").contains("is promoted (by root)"));
    succeed(&host, "wait web");

    let before = stage.machines();
    succeed(&host, "rollout restart web --wait");
    assert_eq!(releases(&stage, "web"), ["2", "2"]);
    assert!(stage.machines().iter().all(|it| !before.contains(it)));
}
