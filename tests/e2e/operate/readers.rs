//! The read-only token is shown no credential that a sidecar or a group file holds.

use std::io::{BufRead, BufReader};

use reeve_support::host::{Host, Stage, TOKEN};
use reeve_support::{Recorder, wait_until};

use crate::harness::{READ_TOKEN, REEVE, add_policy, group, http, launch};

/// Every credential has this in it.
const MARK: &str = "hunter2";

/// The answer to a request, or the first line of a stream that has `awaited` in it.
fn read(host: &Host, token: &str, route: &str, awaited: &str) -> String {
    let response = http().get(format!("{}{route}", host.url())).bearer_auth(token).send().unwrap();
    let response = response.error_for_status().unwrap();
    if !route.ends_with("=true") {
        return response.text().unwrap();
    }
    BufReader::new(response).lines().map(Result::unwrap).find(|line| line.contains(awaited)).unwrap()
}

#[test]
fn no_route_shows_a_reader_what_settings_urls_or_variables_hold() {
    let (stage, service) = (Stage::new(REEVE), Recorder::start("127.0.0.1:0", "500 Broken"));
    let leader = launch(&stage).start();
    leader.client().wait_status("a leader", Some);
    let follower = launch(&stage).start();
    let closed = stage.closed_url();
    let hook = format!("module = 'builtin:webhook'\nscope = 'named'\nallow.http = ['{closed}']");
    let hook = format!("{hook}\nsettings.headers.authorization = 'Bearer {MARK}-header'");
    add_policy(&stage, &leader, "hook", &hook);
    let echo = "module = 'builtin:run-command'\nscope = 'named'\nallow.exec = ['/bin/sh']\n[settings]";
    let script = "['/bin/sh', '-c', 'echo refused $KEY >&2; exit 1']";
    add_policy(&stage, &leader, "echo", &format!("{echo}\ncommand = {script}\nenv.KEY = '{MARK}-env'"));

    let with_password = service.url().replace("://", &format!("://me:{MARK}-password@"));
    let more = format!(
        "policies.hook.url = '{closed}/hooks/{MARK}-path'\n\
         signals.load = {{ url = '{with_password}/?key={MARK}-query', headers.key = '{MARK}-signal' }}"
    );
    let web = |release| group("web", 1, release, &more) + &format!("env.KEY = '{MARK}-{release}'");
    let job = |release| group("job", 1, release, "policies.echo = {}");
    for (old, new) in [(web(1), web(2)), (job(1), job(2))] {
        leader.client().apply(&old, &["--wait"]).success();
        leader.apply(&new);
    }
    leader.apply(&group("sick", 1, 1, &format!("health.http = '{with_password}/{MARK}-check'")));
    let client = leader.client();
    client.wait_group("job", "to halt", |job| job.halted.is_some());
    client.wait_group("web", "to wait", |web| {
        web.waiting_on.concat().contains("no reply") && web.signals.iter().any(|it| it.error.is_some())
    });
    client.wait_group("sick", "to fail its check", |sick| {
        sick.machines.iter().flat_map(|it| &it.detail).any(|detail| detail.contains("500"))
    });
    let mistaken = format!("module = 'builtin:run-command'\nsettings.command = 'backup {MARK}-mistake'");
    add_policy(&stage, &leader, "mistaken", &mistaken);
    wait_until("the event", || read(&leader, TOKEN, "/v1/events", "").contains("is rejected"));

    let status = read(&follower, TOKEN, "/v1/status", "");
    for kind in ["header", "env", "mistake"] {
        assert!(status.contains(&format!("{MARK}-{kind}")), "the full token is not shown {kind}: {status}");
    }
    let mut routes = vec![
        ("/metrics".to_owned(), "reeve_build_info"),
        ("/v1/status".to_owned(), r#""settings":{"headers":"[hidden]"}"#),
        ("/v1/status?watch=true".to_owned(), "refused [hidden]"),
        ("/v1/events".to_owned(), "mistaken.toml:2:"),
        ("/v1/events?follow=true".to_owned(), "is rejected"),
    ];
    for group in leader.status().groups {
        let (name, machine) = (&group.name, &group.machines[0].id);
        routes.extend([name.as_str(), machine.as_str()].map(|it| (format!("/v1/explain/{it}"), "summary")));
        routes.extend(["history", "machines"].map(|it| (format!("/v1/groups/{name}/{it}"), "revision")));
    }
    for (route, expected) in routes {
        for host in [&leader, &follower] {
            let answer = read(host, READ_TOKEN, &route, expected);
            assert!(answer.contains(expected) && !answer.contains(MARK), "{route}: {answer}");
        }
    }
}
