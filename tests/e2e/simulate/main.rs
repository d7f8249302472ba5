//! `reeve simulate`, on scenarios small enough to work out by hand.

mod traces;

use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

const WEB: &str = r#"
name = "web"
backend = "docker"
size = 4
machine.image = "web:1"
health.tcp = "{{reeve.ip}}:80"
policies.max-lifetime.max_age = "10h"
"#;

const DAY: &str = r#"
duration = "24h"
groups = [{ file = "web.toml", boot = "50s..70s" }]
"#;

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn simulate(folder: &TempDir, flags: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_reeve"));
    // Where it keeps the built-in policies, once it has compiled them.
    command.env("REEVE_TOOLS_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/simulate"));
    command.args(["simulate", "scenario.toml"]).args(flags).current_dir(folder.path()).output().unwrap()
}

fn runs(folder: &TempDir, flags: &[&str]) -> Value {
    let output = simulate(folder, &[flags, &["--json"]].concat());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["runs"].take()
}

#[track_caller]
fn assert_between(value: &Value, least: f64, most: f64) {
    assert!((least..=most).contains(&value.as_f64().unwrap()), "{value} is not from {least} to {most}");
}

#[test]
fn a_group_file_takes_variables_as_it_does_for_apply() {
    let web = WEB.replace("size = 4", "size = '{{reeve.var.size}}'");
    let folder = folder(&[("web.toml", &web), ("scenario.toml", &DAY.replace("24h", "1h"))]);
    assert_eq!(runs(&folder, &["--var", "size=3"])[0]["groups"][0]["most_machines"], 3);
    let said = String::from_utf8(simulate(&folder, &[]).stderr).unwrap();
    assert!(said.contains("web.toml:4:") && said.contains("--var size=VALUE"), "{said}");
}

#[test]
fn a_day_of_rotation_costs_what_arithmetic_says_and_is_the_same_from_the_same_seed() {
    let folder = folder(&[("web.toml", WEB), ("scenario.toml", DAY)]);
    let first = runs(&folder, &[]);
    let web = &first[0]["groups"][0];
    assert_eq!(web["disruptions"], json!({ "expired": 8 }));
    assert_eq!((&web["lowest_capacity"], &web["most_machines"]), (&json!(4), &json!(5)));
    // Four machines for a day, and a minute of overlap for each rotation.
    assert_between(&web["machine_hours"], 96.1, 96.2);
    assert_between(&web["oldest_age_seconds"], 36_000.0, 36_400.0);
    assert_eq!(first, runs(&folder, &[]));
    assert_ne!(first[0]["groups"], runs(&folder, &["--seed", "2"])[0]["groups"]);
}

#[test]
fn a_gate_promotes_or_undoes_by_the_scenarios_signal_and_a_slow_arrival_costs_its_time() {
    let web = "name = 'web'\nbackend = 'docker'\nsize = 4\nmachine.image = 'web:1'\nhealth.tcp = '{{reeve.ip}}:80'\n\
        disruption.canary = 1\nsignals.errors.url = 'http://127.0.0.1/'\n\
        policies.canary-gate = { signal = 'errors', max = 0.01 }";
    let dns = "module = 'builtin:run-command'\nallow.exec = ['dns']\nsettings = { command = ['dns'], on = ['arrival'] }";
    let outcome = |errors: f64| {
        let scenario = format!(
            "duration = '3h'\npolicy_dir = 'policies'\ngroups = [{{ file = 'web.toml' }}]\n\
             signals = [{{ group = 'web', name = 'errors', values = {{ 0h = {errors} }} }}]\n\
             replies = [{{ command = 'dns', takes = '3m', results = [{{ exit_code = 0 }}] }}]\n\
             events = [{{ at = '1h', apply = 'next.toml' }}]"
        );
        let next = web.replace("web:1", "web:2");
        let files = [
            ("web.toml", web),
            ("next.toml", &next),
            ("policies/dns.toml", dns),
            ("scenario.toml", &scenario),
        ];
        runs(&folder(&files), &[])[0]["groups"][0].take()
    };
    let (good, bad) = (outcome(0.001), outcome(0.5));
    assert_eq!((&good["disruptions"], &good["halts"]), (&json!({ "update": 4 }), &json!(0)), "{good}");
    // Four machines for three hours, and three minutes of overlap for each successor.
    assert_between(&good["machine_hours"], 12.19, 12.25);
    assert_eq!((&bad["disruptions"], &bad["halts"]), (&json!({ "update": 2 }), &json!(1)), "{bad}");
}

#[test]
fn two_sets_of_policies_are_compared_in_text_json_and_a_chart() {
    let evenings =
        "module = 'builtin:window'\nsettings = { timezone = 'UTC', allow = ['Mon-Sun 20:00-22:00'] }";
    let folder = folder(&[("web.toml", WEB), ("scenario.toml", DAY), ("<late>/evenings.toml", evenings)]);
    let runs = runs(&folder, &["--compare", "<late>"]);
    assert_eq!(runs[0]["groups"][0]["disruptions"], json!({ "expired": 8 }));
    assert_eq!(runs[1]["groups"][0]["disruptions"], json!({ "expired": 4 }));
    assert_between(&runs[1]["groups"][0]["oldest_age_seconds"], 72_000.0, 72_400.0);

    let text =
        String::from_utf8(simulate(&folder, &["--compare", "<late>", "--html", "day.html"]).stdout).unwrap();
    assert!(text.lines().any(|line| line.split_whitespace().eq(["disruptions", "8", "4"])), "{text}");
    let page = fs::read_to_string(folder.path().join("day.html")).unwrap();
    assert!(page.contains("&lt;late&gt;") && !page.contains("<late>"));
    assert_eq!(page.matches("class=\"line run1").count(), 3);
}

#[test]
fn a_broken_release_halts_and_killed_machines_lower_the_capacity() {
    let events = r#"events = [
        { at = "1h", apply = "next.toml", broken = true },
        { at = "2h", undo = "web" },
        { at = "3h", kill = { web = 3 } },
    ]"#;
    let scenario = format!("{}{events}", DAY.replace("24h", "4h"));
    let folder = folder(&[
        ("web.toml", WEB),
        ("next.toml", &WEB.replace("web:1", "web:2")),
        ("scenario.toml", &scenario),
    ]);
    let web = &runs(&folder, &[])[0]["groups"][0];
    let figures = ["halts", "lost", "lowest_capacity", "final_phase"].map(|name| &web[name]);
    assert_eq!(json!(figures), json!([1, 3, 1, "steady"]));
}

#[test]
fn tasks_wait_for_a_boot_and_idle_nodes_go() {
    let workers = r#"
        name = "workers"
        backend = "ec2"
        max = 10
        machine = { image = "ami-1", types = ["large"] }
        swarm.role = "worker"
        policies.swarm-autoscale = { terminate_after = "5m" }
    "#;
    let scenario = r#"
        duration = "3h"
        groups = [{ file = "workers.toml", boot = "90s" }]
        types.large = { cpus = 2, memory = "8GiB" }
        [[services]]
        name = "jobs"
        reserves = { cpus = 1 }
        constraints = ["node.labels.reeve.ready==true"]
        replicas = { "1h" = 6, "2h" = 0 }
    "#;
    let run = &runs(&folder(&[("workers.toml", workers), ("scenario.toml", scenario)]), &[])[0];
    let (group, tasks) = (&run["groups"][0], &run["tasks"]);
    assert_eq!(json!([tasks["started"], tasks["evicted"], group["most_machines"]]), json!([6, 0, 3]));
    assert_between(&tasks["mean_wait_seconds"], 90.0, 110.0);
    assert_between(&group["machine_hours"], 3.25, 3.4);
}

#[test]
fn a_failing_policy_and_a_refused_command_are_reported() {
    let scenario = format!("{}events = [{{ at = '1m', promote = 'web' }}]", DAY.replace("24h", "5m"));
    let folder = folder(&[
        ("web.toml", WEB),
        ("scenario.toml", &scenario),
        ("bad/bad.toml", "settings.fault = 'trap'"),
    ]);
    fs::copy(reeve_support::guest("misbehave"), folder.path().join("bad/bad.wasm")).unwrap();
    let web = &runs(&folder, &["--policy-dir", "bad"])[0]["groups"][0];
    assert_eq!(web["policy_failures"], 1);
    let notes = web["notes"].to_string();
    assert!(notes.contains("policy bad failed") && notes.contains("no canary to promote"), "{notes}");
}

#[test]
fn a_handler_gets_the_replies_that_the_scenario_scripts() {
    let hook = "module = 'builtin:webhook'\nallow.http = ['https://gate.example']\n\
                settings = { url = 'https://gate.example/may/{{reeve.machine}}', retry_after = '30m' }";
    let run = |results: &str| {
        let scenario = format!(
            "{DAY}policy_dir = 'p'\nreplies = [{{ url = 'https://gate.example/may', results = {results} }}]"
        );
        runs(&folder(&[("web.toml", WEB), ("p/gate.toml", hook), ("scenario.toml", &scenario)]), &[])[0]["groups"][0].take()
    };
    // Each of the four machines is told to wait twice, so the last goes four hours late.
    let waiting = run("[{ status = 202 }, { status = 202 }, { json = { ok = true } }]");
    assert_between(&waiting["oldest_age_seconds"], 14.0 * 3600.0, 14.2 * 3600.0);
    let refused = run("[{ status = 403, body = 'not on a Monday' }]");
    assert!(refused["halts"] == 1 && refused["notes"].to_string().contains("403"), "{refused}");
}

#[test]
fn a_mistake_is_refused_with_its_place() {
    let unknown_group = format!("{DAY}events = [{{ at = '1h', undo = 'db' }}]");
    for (scenario, words) in [
        (DAY.replace("boot", "boots").as_str(), ["scenario.toml:3", "boot"]),
        (&DAY.replace("\"24h\"", "24"), ["scenario.toml:2", "no unit"]),
        (&DAY.replace("web.toml", "absent.toml"), ["scenario.toml:3", "absent.toml"]),
        (&format!("{DAY}types.larg.cpus = 2"), ["scenario.toml:4", "no group's file has this type"]),
        (&format!("{DAY}types.default.cpus = -1"), ["scenario.toml:4", "0 or more"]),
        (
            &format!("{DAY}replies = [{{ command = 'a', results = [{{ status = 1 }}] }}]"),
            ["scenario.toml:4", "status"],
        ),
        (&format!("{DAY}replies = [{{ results = [{{}}] }}]"), ["scenario.toml:4", "`command` or `url`"]),
        (&unknown_group, ["scenario.toml:4", "no group db"]),
        (&format!("{DAY}policy_dir = 'absent.d'"), ["absent.d", "does not exist"]),
    ] {
        let output = simulate(&folder(&[("web.toml", WEB), ("scenario.toml", scenario)]), &[]);
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && words.iter().all(|it| error.contains(it)), "{error}");
    }
}

#[test]
fn the_example_follows_its_load() {
    let example = |name: &str| {
        fs::read_to_string(reeve_support::workspace_dir().join("examples/simulation").join(name)).unwrap()
    };
    // Its first hour, with the morning's load and the deaths brought forward, and no rollout.
    let scenario = example("week.toml").replace("\"7d\"", "\"1h\"").replace("\"7h\"", "\"20m\"");
    let scenario = scenario.replace("2d10h", "59m59s").replace("5d12h", "40m");
    let (web, next) = (example("web.toml"), example("web-next.toml"));
    let folder = folder(&[("web.toml", &web), ("web-next.toml", &next), ("scenario.toml", &scenario)]);
    let web = &runs(&folder, &[])[0]["groups"][0];
    assert_eq!(web["timeline"].as_array().unwrap().last().unwrap()["target"], 200);
    assert_between(&web["lost"], 20.0, 22.0);
}
