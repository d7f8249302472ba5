//! What each page shows, in the middle of a rollout.

use reeve_model::status::{HandlerState, PolicyState};
use reeve_support::host::TOKEN;

use crate::browser::*;
use crate::harness::*;

#[test]
fn a_held_rollout_shows_its_machines_its_chain_its_sizes_and_why() {
    let Some(mut browser) = Browser::start() else { return };
    let stage = stage();
    // The names run against the priorities, so that they cannot be what gives the order.
    handler(&stage, "deregister", "priority = 30", "true");
    handler(&stage, "backup", "priority = 20\nserial = true", "echo copied 40% >&2; test -e go || exit 75");
    handler(&stage, "announce", "priority = 10", "true");
    let (host, before) = host_with_web(&stage, 2);
    browser.sign_in(host.url(), TOKEN);
    browser.visit("web");
    browser.sees(".legend", &["total 2", "target 2"]);
    host.run(&["scale", "web", "3", "--wait"]).success();
    host.apply(&web(3, 2, ""));
    let group = host.client().wait_group("web", "to wait on the backup", |group| {
        group
            .disruptions
            .iter()
            .flat_map(|it| &it.handlers)
            .any(|it| it.state == HandlerState::Pending && !it.message.is_empty())
    });
    let (old, new) =
        (group.disruptions[0].machine.as_str(), group.disruptions[0].successor.as_ref().unwrap().as_str());

    browser.lists(".chain li > :nth-child(1)", &["deregister", "backupserial", "announce"]);
    browser.lists(".chain li > :nth-child(2)", &["done", "pending", "waiting"]);
    browser
        .sees(&panel("Rollout"), &[&format!("{old} gives way to {new}"), "backup is pending", "copied 40%"]);
    browser.sees(
        MACHINES,
        &[&format!("{new} ready {}", group.revision), &format!("{} outdated", before.revision)],
    );
    let ages = browser.texts(&format!("{MACHINES} time"));
    assert!(ages.len() == 4 && ages.iter().all(|age| age.ends_with('s')), "{ages:?}");
    browser.sees(".legend", &["total 4", "target 3"]);
    // Pointing at the chart reads it at that time.
    browser.evaluate("document.querySelector('.plot svg').dispatchEvent(new PointerEvent('pointermove'))");
    browser.sees(".legend", &["target 2"]);
    browser.evaluate("document.querySelector('.plot svg').dispatchEvent(new PointerEvent('pointerleave'))");
    browser.inspect("group");

    browser.click(&format!("[aria-label='Filter by revision'] button:has-text('{}')", group.revision));
    browser.lists(MACHINE_IDS, &[new]);
    browser.click(&format!("{} .why", panel("Rollout")));
    browser.sees("dialog[open]", &[old, "backup", "copied 40%", "launched"]);
    browser.inspect("why");
    browser.click(&button("Close"));

    stage.write("go", "");
    browser.sees(&panel("Rollout"), &["Updated 3 of 3", "Nothing is under way"]);
    assert_eq!(releases(&stage), ["2", "2", "2"]);
}

#[test]
fn an_arrival_shows_its_chain_and_a_gate_shows_why_it_holds() {
    let Some(mut browser) = Browser::start() else { return };
    let stage = stage();
    let script = "echo not in DNS yet >&2; test -e go || exit 75";
    handler(&stage, "dns", "", script);
    let host = launch(&stage).start();
    let gated = format!(
        "policies.dns.on = ['arrival']\ndisruption.canary = 1\nsignals.errors.url = '{}'\n\
         policies.canary-gate = {{ signal = 'errors', max = 0.01 }}",
        stage.closed_url()
    );
    host.apply(&web(1, 1, &gated));
    browser.sign_in(host.url(), TOKEN);
    browser.visit("web");
    browser.sees(&panel("Rollout"), &["is in its arrival", "dns pending", "not in DNS yet"]);
    browser.lists(&format!("{MACHINES} .pill"), &[]);
    stage.write("go", "");
    browser.lists(&format!("{MACHINES} .pill"), &["serving"]);
    host.wait_steady("web");

    host.apply(&web(1, 2, &gated));
    browser.sees(&panel("Rollout"), &["canary-gate", "errors cannot be read"]);
    browser.click(".heading .why");
    browser.sees("dialog[open]", &["Latest rollout decision", "Latest lifecycle decision"]);
}

#[test]
fn policies_show_in_order_with_their_errors_and_events_can_be_filtered() {
    let Some(mut browser) = Browser::start() else { return };
    let stage = stage();
    handler(&stage, "a-last", "priority = -9000", "true");
    handler(&stage, "z-first", "priority = 9000", "true");
    let (host, _) = host_with_web(&stage, 2);
    browser.sign_in(host.url(), TOKEN);
    stage.write("policies.d/broken.toml", format!("'{MARKUP}' = 1"));
    browser.sees(".page > .callout", &["broken.toml", MARKUP]);
    browser.inspect("overview");

    browser.visit("Policies");
    let policies = host.status().policies;
    let in_force: Vec<_> = policies
        .iter()
        .filter(|it| it.state != PolicyState::Rejected)
        .map(|it| it.info.name.as_str())
        .collect();
    assert_eq!((in_force.first(), in_force.last()), (Some(&"z-first"), Some(&"a-last")));
    browser.lists(&format!("{} td p.strong", panel("In order")), &in_force);
    browser.sees(&panel("Not in force"), &["broken rejected", "broken.toml", MARKUP]);
    browser.lists(".injected", &[]);
    browser.inspect("policies");

    browser.visit("Events");
    let newest = host.client().events().pop().unwrap().kind.to_string();
    browser.lists(".events li:first-child .mark", &[&newest]);
    browser.press("/");
    browser.type_in(&format!("LAUNCHED {}", stage.machines()[0].id));
    browser.lists(".events .mark", &["launched"]);
    browser.lists(".events .machine", &[&stage.machines()[0].id]);
}
