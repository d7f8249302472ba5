//! The real server around a fake controller, for what real machines cannot give: 10,000 of them, and
//! markup in every name. With `--nocapture` it prints how long things took.

use std::sync::Arc;
use std::time::{Duration, Instant};

use reeve_model::event::Event;
use reeve_model::policy::{PolicyInfo, Reason};
use reeve_model::ports::coordinator::HostRecord;
use reeve_model::status::*;
use tokio::runtime::Runtime;

use crate::browser::*;
use crate::fake::{TOKEN, TestHost, event, group};
use crate::harness::MARKUP;

const SIZE: usize = 10_000;
/// As many as `max_surge = "10%"` allows.
const DISRUPTIONS: usize = SIZE / 10;
const CHANGE_EVERY: Duration = Duration::from_millis(100);
/// With all machines in the page there would be over 100,000.
const MAX_ELEMENTS: u64 = 2000;

pub fn disruption(machine: &MachineStatus, policy: &str, message: &str) -> DisruptionStatus {
    let (policy, message) = (policy.into(), message.into());
    DisruptionStatus {
        machine: machine.id.clone(),
        reason: Reason::Update,
        started_at: machine.launched_at,
        in_place: false,
        successor: None,
        handlers: vec![HandlerStatus { policy, serial: true, state: HandlerState::Pending, message }],
    }
}

fn rolling_group() -> GroupStatus {
    let mut web = GroupStatus { phase: Phase::Updating, revision: "new".into(), updated: 0, ..group(SIZE) };
    for (number, machine) in web.machines.iter_mut().enumerate() {
        machine.id = format!("web-{number:05}").into();
        machine.ip = Some(format!("10.0.{}.{}", number / 250, number % 250 + 1).into());
        machine.labels = Arc::new([("zone".into(), format!("z{}", number % 3))].into());
        machine.overdue = false;
    }
    web.machines[7777].state = MachineState::Unready;
    web.disruptions =
        web.machines[..DISRUPTIONS].iter().map(|it| disruption(it, "drain", "3 tasks")).collect();
    web
}

fn timed(what: &str, act: impl FnOnce()) {
    let start = Instant::now();
    act();
    println!("{what}: {} ms", start.elapsed().as_millis());
}

#[test]
fn ten_thousand_machines_in_mid_rollout_are_paged_filtered_and_followed() {
    let Some(mut browser) = Browser::start() else { return };
    let runtime = Runtime::new().unwrap();
    let host = runtime.block_on(TestHost::leading("a"));
    host.fake.change(|state| {
        state.groups = vec![rolling_group()];
        state.events = (0..4096).map(|sequence| event(1, sequence)).collect();
    });
    let fake = host.fake.clone();
    runtime.spawn(async move {
        for number in 0..SIZE {
            tokio::time::sleep(CHANGE_EVERY).await;
            fake.change(|state| {
                state.groups[0].machines[number].revision = "new".into();
                state.groups[0].updated += 1;
            });
            fake.emit(event(2, number as u64));
        }
    });
    browser.sign_in(&host.url, TOKEN);
    let first = format!("{MACHINES}:first-child td:first-child");

    timed("open the group", || {
        browser.visit("web");
        browser.lists(&first, &["web-00000"]);
    });
    browser.sees("main", &["1–50 of 10,000", "and 995 more under way", "ready 9,999"]);
    let elements = browser.evaluate("document.querySelectorAll('*').length").as_u64().unwrap();
    println!("elements in the page: {elements}");
    assert!(elements < MAX_ELEMENTS);
    for (turn, id) in [("Next", "web-00050"), ("Last", "web-09950")] {
        timed(&format!("turn to the {turn} page"), || {
            browser.click(&button(turn));
            browser.lists(&first, &[id]);
        });
    }
    timed("show a change", || {
        host.fake.change(|state| state.groups[0].machines[9950].state = MachineState::Parked);
        browser.sees(&format!("{MACHINES}:first-child"), &["web-09950 parked"]);
    });
    let unready = "[aria-label='Filter by state'] button:has-text('unready')";
    timed("filter by state", || {
        browser.click(unready);
        browser.lists(MACHINE_IDS, &["web-07777"]);
    });
    browser.click(unready);
    browser.press("/");
    timed("search", || {
        browser.type_in("04242");
        browser.lists(MACHINE_IDS, &["web-04242"]);
    });
}

#[test]
fn markup_in_names_labels_and_messages_stays_text() {
    let Some(mut browser) = Browser::start() else { return };
    let runtime = Runtime::new().unwrap();
    let host = runtime.block_on(TestHost::leading("a"));
    let marked = |field: &str| format!("{field}{MARKUP}");
    let mut web = GroupStatus { name: marked("web/").into(), warnings: vec![marked("warning")], ..group(1) };
    web.waiting_on = vec![marked("wait")];
    let machine = &mut web.machines[0];
    machine.id = marked("id").into();
    machine.member = Some(marked("member").into());
    machine.detail = Some(marked("detail"));
    machine.labels = Arc::new([(marked("key"), marked("value"))].into());
    web.disruptions = vec![disruption(&web.machines[0], &marked("handler"), &marked("answer"))];
    let info =
        PolicyInfo { name: marked("policy").into(), description: marked("about"), ..Default::default() };
    host.fake.change(|state| {
        state.events = vec![Event { group: Some(web.name.clone()), message: marked("event"), ..event(1, 1) }];
        state.groups = vec![web];
        state.hosts =
            vec![HostRecord { url: marked("url"), problem: Some(marked("problem")), ..host.record() }];
        state.policies = vec![PolicyStatus {
            info,
            state: PolicyState::Active,
            error: Some(marked("error")),
            hosts: [].into(),
        }];
    });

    browser.sign_in(&host.url, TOKEN);
    for (page, fields) in [
        ("Overview", &["web/", "wait", "url", "problem", "event", "error"][..]),
        ("Policies", &["policy", "about", "error"]),
        (
            "web/",
            &["warning", "wait", "id", "member", "detail", "key", "value", "handler", "answer", "event"],
        ),
    ] {
        browser.visit(page);
        fields.iter().for_each(|field| browser.sees("main", &[&marked(field)]));
        browser.lists(".injected", &[]);
    }
    browser.click(&format!("{MACHINES} .why"));
    browser.sees("dialog[open]", &[&marked("id")]);
    browser.lists(".injected", &[]);
}
