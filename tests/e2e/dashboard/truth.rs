//! The page says what is so, and does what it says: beside a colleague, behind a proxy, and when things fail.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use reeve_model::status::*;
use reeve_support::etcd::Etcd;
use reeve_support::host::TOKEN;
use reeve_support::require;
use tokio::runtime::Runtime;

use crate::browser::*;
use crate::fake::{self, TestHost};
use crate::harness::*;

const STATES: &str = ".title .pill";
const AVAILABLE: &str = "[aria-label='Rollout actions'] button:not([aria-disabled])";
const DIALOG: &str = "dialog[open]";

#[test]
fn an_undo_names_its_target_and_is_refused_after_a_colleagues() {
    let Some(mut browser) = Browser::start() else { return };
    let stage = stage();
    let (host, first) = host_with_web(&stage, 1);
    host.client().apply(&web(1, 2, ""), &["--wait"]).success();
    let token = host.run(&["token", "create", "on-call", "--role", "operate", "--group", "web"]);
    browser.sign_in(host.url(), token.success().trim());
    browser.visit("web");
    browser.click(&button("Undo"));
    host.run(&["rollout", "undo", "web", "--wait"]).success();
    browser.sees(&panel("Events"), &["goes back", "by root"]);
    browser.sees(DIALOG, &[&format!("for revision {}", first.revision)]);
    browser.click(&button("Undo rollout"));
    browser.sees(OUTCOME, &["Cannot undo", "has changed"]);
    assert_eq!(
        (releases(&stage), &host.wait_steady("web").revision),
        (vec!["1".to_owned()], &first.revision)
    );

    browser.click(&button("Pause"));
    browser.sees(&panel("Events"), &["go onby on-call"]);
    host.run(&["token", "revoke", "on-call"]).success();
    browser.sees("form", &["revoked"]);
}

#[test]
fn eight_windows_on_one_host_all_stay_live_and_take_commands() {
    let Some(mut browser) = Browser::start() else { return };
    let stage = stage();
    let (host, _) = host_with_web(&stage, 1);
    for _ in 0..8 {
        browser.new_window();
        browser.sign_in(host.url(), TOKEN);
        browser.visit("web");
    }
    browser.click(&button("Pause"));
    await_pause(&host, "resume");
    browser.lists(STATES, &["paused"]);
}

#[test]
fn a_follower_tells_of_a_frozen_and_of_a_killed_leader_on_etcd_over_tls() {
    let Some(mut browser) = Browser::start().filter(|_| require(&["etcd", "etcdctl"])) else { return };
    let (etcd, stage) = (Etcd::start(), stage());
    let [authority, certificate, key] = reeve_support::certificates("127.0.0.1");
    let tls = launch(&stage)
        .env("REEVE_TLS_CA", stage.write("ca.pem", authority))
        .env("REEVE_TLS_CERT", stage.write("host.pem", certificate))
        .env("REEVE_TLS_KEY", stage.write("host.key", key))
        .env("REEVE_COORDINATOR", etcd.url())
        .env("REEVE_LEASE_TTL", "12s");
    let mut leader = tls.clone().start();
    leader.apply(&web(1, 1, ""));
    let follower = tls.start();
    assert!(follower.url().starts_with("https://"));
    browser.sign_in(follower.url(), TOKEN);
    browser.sees(
        &panel("Hosts"),
        &[&format!("{} leader", leader.url()), &format!("{} follower", follower.url())],
    );

    let (notice, silent) = (
        format!("the leader at {} does not answer", leader.url()),
        format!("{} not answering", leader.url()),
    );
    leader.freeze();
    browser.sees("[role=alert]", &[&notice]);
    leader.thaw();
    browser.sees(CONNECTION, &["Live"]);
    leader.kill();
    browser.sees("[role=alert]", &[&notice]);
    browser.sees(&panel("Hosts"), &[&silent]);
    browser.sees(&panel("Hosts"), &[&format!("{} leader", follower.url())]);
    assert!(!browser.texts(&panel("Hosts"))[0].contains(&format!("{} follower", leader.url())));
    browser.visit("web");
    browser.click(&button("Pause"));
    await_pause(&follower, "resume");
}

#[test]
fn each_button_is_offered_only_when_it_applies_and_each_state_is_shown() {
    let Some(mut browser) = Browser::start() else { return };
    let stage = stage();
    handler(&stage, "backup", "", "test -e mended");
    let (host, _) = host_with_web(&stage, 2);
    browser.sign_in(host.url(), TOKEN);
    browser.visit("web");
    browser.lists(AVAILABLE, &["Pause"]);

    host.apply(&web(2, 2, ""));
    browser.lists(STATES, &["halted"]);
    browser.lists(AVAILABLE, &["Pause", "Retry", "Undo"]);
    browser.click(&button("Pause"));
    browser.lists(STATES, &["halted", "paused"]);
    browser.lists(AVAILABLE, &["Resume", "Retry", "Undo"]);
    browser.click(&button("Resume"));
    stage.write("mended", "");
    browser.click(&button("Retry"));
    browser.lists(STATES, &["steady"]);
    assert_eq!(releases(&stage), ["2", "2"]);

    host.apply(&web(2, 3, "disruption.on_failure = 'undo'").replace("'{{reeve.exe}}'", "'false'"));
    browser.lists(STATES, &["steady", "undone"]);
    browser.visit("Overview");
    browser.sees(&panel("Groups"), &["steady undone"]);
}

#[test]
fn a_log_opens_at_its_end_without_escapes_and_goes_on() {
    let Some(mut browser) = Browser::start() else { return };
    let stage = stage();
    let host = launch(&stage).start();
    let file = |script: &str| {
        let machine = serde_json::json!({"command": ["sh", "-c", script], "dir": stage.dir()});
        serde_json::json!({"name": "web", "backend": "process", "size": 1, "machine": machine}).to_string()
    };
    host.apply(&file("echo first; until test -e go; do sleep 0.1; done; echo second; sleep 600"));
    browser.sign_in(host.url(), TOKEN);
    browser.visit("web");
    browser.click(&format!("{MACHINES} .log-link"));
    browser.lists("dialog .log", &["first"]);
    stage.write("go", "");
    browser.lists("dialog .log", &["first second"]);
    browser.inspect("log");
    browser.press("Escape");

    host.wait_steady("web");
    host.apply(&file(&format!(
        r"seq 100; printf '\033]0;title\007\033[1;31mout of luck\033[0m {MARKUP}\n'; exit 1"
    )));
    browser.sees(".callout .log", &[&format!("100 out of luck {MARKUP}")]);
    let unseen = "((box) => [box.scrollHeight > box.clientHeight, box.firstChild.getBoundingClientRect().bottom - box.getBoundingClientRect().bottom < 1])";
    assert_eq!(
        browser.evaluate(&format!("{unseen}(document.querySelector('.callout .log'))")),
        serde_json::json!([true, true])
    );
    browser.lists(".injected", &[]);
}

#[test]
fn a_slow_handler_shows_its_last_reason_while_it_runs_again() {
    let Some(mut browser) = Browser::start() else { return };
    let stage = stage();
    handler(&stage, "backup", "", "test -e once && sleep 600; touch once; echo copied 40% >&2; exit 75");
    let (mut host, _) = host_with_web(&stage, 1);
    host.apply(&web(1, 2, ""));
    browser.sign_in(host.url(), TOKEN);
    browser.visit("web");
    browser.sees(".chain", &["running /bin/sh; before that", "copied 40%"]);
    host.terminate();
}

#[test]
fn nothing_of_a_host_that_is_down_or_of_a_store_that_is_gone_passes_for_news() {
    let Some(mut browser) = Browser::start() else { return };
    let stage = stage();
    let address = format!("127.0.0.1:{}", reeve_support::free_port());
    let start =
        |cluster: &str| launch(&stage).env("REEVE_LISTEN", &address).env("REEVE_CLUSTER", cluster).start();
    let mut host = start("one");
    host.apply(&web(0, 1, ""));
    browser.sign_in(host.url(), TOKEN);
    browser.visit("web");
    browser.click(".heading .why");
    browser.sees(DIALOG, &["is created"]);
    host.kill();
    browser.sees(DIALOG, &["cannot be kept up to date", "does not answer"]);
    browser.back();
    browser.lists(DIALOG, &[]);
    browser.sees("h1", &["web"]);
    browser.click(".heading .why");
    browser.sees(DIALOG, &["cannot be read"]);
    browser.press("Escape");
    browser.lists(DIALOG, &[]);
    browser.visit("Overview");
    browser.visit("web");
    browser.lists(&panel("History"), &["History This cannot be read just now."]);

    let _empty = start("two");
    browser.visit("Events");
    browser.lists(".events .mark", &["leader"]);
}

/// Serves a host below `/reeve`, as a proxy that strips the prefix does.
fn proxy(host: &str) -> String {
    let (listener, host) = (TcpListener::bind("127.0.0.1:0").unwrap(), host.replace("http://", ""));
    let url = format!("http://{}/reeve", listener.local_addr().unwrap());
    let pass_on = move |mut client: TcpStream| -> std::io::Result<()> {
        let head: Vec<_> =
            BufReader::new(&client).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        let Some(rest) = head.first().and_then(|line| line.strip_prefix("GET /reeve")) else { return Ok(()) };
        let mut server = TcpStream::connect(&host)?;
        let headers: String =
            head[1..].iter().filter(|it| !it.starts_with("Connection")).flat_map(|it| [it, "\r\n"]).collect();
        write!(server, "GET /{}\r\n{headers}Connection: close\r\n\r\n", rest.trim_start_matches('/'))?;
        std::io::copy(&mut server, &mut client).map(drop)
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let pass_on = pass_on.clone();
            std::thread::spawn(move || pass_on(client));
        }
    });
    url
}

/// What is cut off, scrolls sideways, or has a button printed over it.
const MISFITS: &str = "(() => {
    const all = (selector) => [...document.querySelectorAll(selector)];
    const cut = all('nav a *, .scrolls, h1, .brand *').filter((it) => it.scrollWidth > it.clientWidth + 1 && it.clientWidth);
    const covers = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
    const buttons = all('main button').map((it) => it.getBoundingClientRect());
    const covered = all('main :is(td, li) code').filter((it) => [...it.getClientRects()].some((a) => buttons.some((b) => covers(a, b))));
    return [...cut, ...covered].map((it) => it.outerHTML.slice(0, 80));
})()";

#[test]
fn long_names_small_signals_and_many_chains_all_show_behind_a_prefix() {
    let Some(mut browser) = Browser::start() else { return };
    let runtime = Runtime::new().unwrap();
    let host = runtime.block_on(TestHost::leading("a"));
    let name = "mm".repeat(16);
    let mut group = GroupStatus { name: name.as_str().into(), phase: Phase::Updating, ..fake::group(7) };
    for (number, machine) in group.machines.iter_mut().enumerate() {
        (machine.id, machine.serving) = (format!("{name}-k3f9x2a{number}").into(), number < 2);
        (machine.ip, machine.port) = (Some("192.168.100.200".into()), Some(32768));
    }
    group.disruptions =
        group.machines.iter().map(|it| crate::large::disruption(it, "drain", "3 tasks")).collect();
    group.signals = vec![SignalStatus {
        name: "errors".into(),
        value: Some(0.00042),
        max: Some(0.0001),
        ..Default::default()
    }];
    group.demand = Some(Demand { name: "queue".into(), value: 12.5 });
    host.fake.change(|state| (state.groups, state.hosts) = (vec![group], vec![host.record()]));

    browser.open(&format!("{}#token={}", proxy(&host.url), fake::TOKEN));
    for page in ["Overview", &name] {
        browser.visit(page);
        browser.sees("table", &[&name]);
        for width in [390, 1280] {
            browser.resize(width);
            assert_eq!(browser.evaluate(MISFITS), serde_json::json!([]), "{page} at {width}");
        }
    }
    browser.inspect("long-names");
    browser.sees(".heading", &["errors 0.00042"]);
    browser.sees("[aria-label='Canary signal errors']", &["0.00042 must be at most 0.0001 out of bounds"]);
    browser.sees(".legend", &["queue 12.5"]);
    assert_eq!(browser.texts(".chain").len(), 5);
    browser.click(&button("Show more"));
    assert_eq!(browser.texts(".chain").len(), 7);
    browser.click(&button("serving 2"));
    browser.lists(&format!("{MACHINES} .pill.good"), &["serving", "serving"]);
    reeve_support::wait_until("only those", || browser.texts(MACHINE_IDS).len() == 2);

    browser.press("/");
    browser.type_in("k3f");
    browser.click(&button("Sign out"));
    browser.sees("form", &["Sign in"]);
    assert_eq!(browser.evaluate("[document.title, location.hash]"), serde_json::json!(["Reeve", ""]));
    browser.type_in(&format!("{}\n", fake::TOKEN));
    browser.visit(&name);
    assert_eq!(browser.evaluate("document.querySelector('input').value"), "");
}
