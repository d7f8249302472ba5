//! Pause, resume, promote and undo.

use reeve_support::host::TOKEN;

use crate::browser::*;
use crate::harness::*;

#[test]
fn a_rollout_is_paused_resumed_promoted_and_undone_by_keyboard_alone() {
    let Some(mut browser) = Browser::start() else { return };
    let stage = stage();
    let (host, first) = host_with_web(&stage, 2);
    browser.sign_in(host.url(), TOKEN);
    browser.tab_and_enter("web");
    browser.sees(PHASE, &["steady"]);

    browser.tab_and_enter("Pause");
    await_pause(&host, "resume");
    host.apply(&web(2, 2, "disruption.canary = 1"));
    browser.sees("[aria-label=Updated]", &["0 of 2"]);
    assert_eq!(releases(&stage), ["1", "1"]);
    assert_eq!(browser.focused(), "Pause", "an update took the focus");

    browser.lists("button.primary", &["Resume"]);
    browser.tab_and_enter("Resume");
    await_pause(&host, "canary");
    assert_eq!(releases(&stage), ["1", "2"]);

    browser.lists("button.primary", &["Promote"]);
    browser.tab_and_enter("Promote");
    browser.sees(OUTCOME, &["is promoted"]);
    host.wait_steady("web");
    assert_eq!(releases(&stage), ["2", "2"]);

    browser.tab_and_enter("Undo");
    assert_eq!(browser.focused(), "Cancel");
    browser.press("Escape");
    assert_eq!(browser.focused(), "Undo");
    assert_ne!(host.status().groups[0].revision, first.revision);
    browser.press("Enter");
    browser.tab_and_enter("Undo rollout");
    browser.sees(OUTCOME, &["goes back", first.revision.as_str()]);
    host.wait_steady("web");
    assert_eq!(releases(&stage), ["1", "1"]);

    browser.sees(PHASE, &["steady"]);
    browser.press("/");
    let machine = stage.machines().remove(1).id;
    browser.type_in(&machine);
    browser.lists(MACHINE_IDS, &[&machine]);
    browser.tab_and_enter("Why?");
    browser.sees("dialog[open]", &[&machine, "launched"]);
    browser.press("Escape");
    assert_eq!(browser.focused(), format!("Why? {machine}"));
}

#[test]
fn a_halt_is_shown_with_its_cause_and_undo_ends_the_halt() {
    let Some(mut browser) = Browser::start() else { return };
    let stage = stage();
    handler(&stage, "backup", "", &format!("echo '{MARKUP}' >&2; test -e mended"));
    let (host, _) = host_with_web(&stage, 1);
    browser.sign_in(host.url(), TOKEN);
    browser.visit("web");
    browser.sees("button[aria-disabled]", &["Undo"]);

    host.apply(&web(1, 2, ""));
    browser.sees(".page > .callout", &["Halted", "backup", MARKUP]);
    browser.sees(".chain", &["backup failed", MARKUP]);
    browser.sees(&panel("History"), &["halted", MARKUP]);
    browser.lists(".injected", &[]);
    browser.inspect("halted");

    stage.write("mended", "");
    ["Undo", "Undo rollout"].iter().for_each(|name| browser.click(&button(name)));
    host.wait_steady("web");
    assert_eq!(releases(&stage), ["1"]);
    browser.lists(".page > .callout", &[]);
}
