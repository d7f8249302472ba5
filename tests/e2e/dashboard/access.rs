//! Signing in, and what each token allows.

use reeve_model::status::Phase;
use reeve_support::host::TOKEN;
use reeve_support::wait_for;

use crate::browser::*;
use crate::harness::*;

#[test]
fn dev_prints_a_link_that_signs_in_and_leaves_no_token_in_the_address() {
    let Some(mut browser) = Browser::start() else { return };
    let stage = stage();
    let host = launch(&stage).without_env("REEVE_TOKEN").args(&["--dev"]).start();
    let link = wait_for("the link", || {
        let log = host.log();
        log.split_once("Ctrl-C")?
            .0
            .split_whitespace()
            .find(|word| word.contains("#token="))
            .map(str::to_owned)
    });
    browser.open(&link);
    browser.sees(&panel("Groups"), &["demo steady 3/3"]);
    assert_eq!(browser.evaluate("location.href"), format!("{}/", host.url()));

    browser.visit("demo");
    browser.reload();
    browser.sees(PHASE, &["steady"]);
    browser.click(&button("Sign out"));
    browser.reload();
    browser.sees("form", &["Sign in"]);
}

#[test]
fn a_wrong_token_is_told_so_and_the_read_only_token_sees_but_cannot_act() {
    let Some(mut browser) = Browser::start() else { return };
    let stage = stage();
    let (host, before) = host_with_web(&stage, 1);
    browser.open(&format!("{}/#/groups/web", host.url()));
    browser.sees("form", &["Sign in"]);
    for (token, refusal) in [("wrong", "does not accept"), ("tøken", "ASCII")] {
        browser.type_in(&format!("{token}\n"));
        browser.sees("form [role=alert]", &[refusal]);
    }
    browser.inspect("sign-in");
    browser.press("Control+A");
    browser.type_in(&format!("{READ_TOKEN}\n"));

    browser.lists(MACHINE_IDS, &[&stage.machines()[0].id]);
    browser.sees("body", &["read-only", "These need the role operate"]);
    let actions = ["Pause", "Resume", "Promote", "Retry", "Undo"];
    browser.lists("[aria-label='Rollout actions'] [aria-disabled=true]", &actions);
    actions.iter().for_each(|action| browser.click_unavailable(&button(action)));
    browser.lists("dialog[open]", &[]);
    browser.click(&format!("{MACHINES} .why"));
    browser.sees("dialog[open]", &["launched"]);

    let after = host.status().groups.remove(0);
    assert_eq!((after.phase, after.generation), (Phase::Steady, before.generation));
    browser.lists(OUTCOME, &[""]);
}

#[test]
fn a_page_that_came_over_plain_http_from_elsewhere_takes_no_token_unless_the_host_allows_it() {
    let Some(mut browser) = Browser::start() else { return };
    let stage = stage();
    // The driver leads this name to loopback, but to the browser it is another computer's.
    let remote = |url: &str| url.replace("127.0.0.1", "reeve.test");
    let host = launch(&stage).start();
    browser.open(&reeve_api::dashboard_link(&remote(host.url()), TOKEN));
    browser.sees("form", &["in the clear", "--allow-plain-http"]);
    browser.lists("input", &[]);
    let asked = "performance.getEntriesByType('resource').filter((it) => it.name.includes('/v1/')).length";
    assert_eq!(browser.evaluate(&format!("{asked} + sessionStorage.length")), 0);

    let allowing = launch(&stage).args(&["--allow-plain-http"]).start();
    browser.sign_in(&remote(allowing.url()), TOKEN);
}
