//! `examples/hetzner/provider.py` against a fake of Hetzner Cloud.

mod fake;

use std::collections::BTreeSet;
use std::fs;

use reeve_support::{assert_says, require, wait_until, workspace_dir};
use serde_json::{Value, json};

use self::fake::{Hetzner, ROOT_PASSWORD, TOKEN};
use crate::operator::Reeve;

fn start() -> Option<(Hetzner, Reeve, tempfile::TempDir)> {
    let secrets = require(&["python3"]).then(|| tempfile::tempdir().unwrap())?;
    fs::write(secrets.path().join("hetzner"), format!("{TOKEN}\n")).unwrap();
    Some((
        Hetzner::start(),
        Reeve::start(&[("REEVE_SECRET_DIR", secrets.path().display().to_string())]),
        secrets,
    ))
}

/// The group's name is one that is neither a host name nor a label's value.
fn group(hetzner: &Hetzner, size: u32, image: &str) -> String {
    let provider = workspace_dir().join("examples/hetzner/provider.py");
    format!(
        "name = 'Web_'\nbackend = 'exec'\nsize = {size}\ndisruption.max_surge = '100%'\nhealth.exec = ['true']\n\
         [machine]\ncommand = [{provider:?}]\nconnection = {{ token = '{{{{reeve.secret.hetzner}}}}', endpoint = '{}' }}\n\
         settings = {{ type = 'cx22', image = '{image}', locations = ['fsn1', 'nbg1'] }}\n",
        hetzner.url()
    )
}

fn each(hetzner: &Hetzner, field: &str) -> BTreeSet<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    hetzner.with(|cloud| cloud.servers.values().map(|server| text(&server[field])).collect())
}

#[test]
fn a_fleet_lives_through_paging_throttling_lost_replies_and_a_location_that_is_sold_out() {
    let Some((hetzner, reeve, _secrets)) = start() else { return };
    hetzner.with(|cloud| (cloud.page_size, cloud.throttle_every, cloud.lost_replies) = (2, 7, 1));
    reeve.converge(&group(&hetzner, 3, "debian-12"));
    assert_eq!(
        (each(&hetzner, "id"), each(&hetzner, "location")),
        (reeve.each("Web_", "backend_id"), ["fsn1".into()].into())
    );

    hetzner.with(|cloud| cloud.sold_out = ["fsn1", "nbg1"].into());
    reeve.apply(&group(&hetzner, 3, "debian-13"));
    reeve.until_it_says("Web_", "resource_unavailable");
    hetzner.with(|cloud| cloud.sold_out = ["fsn1"].into());
    wait_until("the new servers", || hetzner.with(|cloud| cloud.made) == 6);
    reeve.until_steady("Web_");
    assert_eq!(
        (each(&hetzner, "image"), each(&hetzner, "location")),
        (["debian-13".into()].into(), ["nbg1".into()].into())
    );

    let said = [reeve.run(&["events", "--json"]), reeve.run(&["backup", "-"])].concat();
    assert!(!said.contains(TOKEN) && !said.contains(ROOT_PASSWORD));
    reeve.destroy("Web_");
    assert_eq!(hetzner.with(|cloud| (cloud.servers.len(), cloud.made)), (0, 6));
}

#[test]
fn backend_test_passes_and_names_a_wrong_token_or_type() {
    let Some((hetzner, reeve, secrets)) = start() else { return };
    let test = |file: String| {
        reeve.stage().write("web.toml", file);
        reeve.stage().client().env("REEVE_SECRET_DIR", secrets.path()).run(&["backend", "test", "web.toml"])
    };
    let good = group(&hetzner, 1, "debian-12");
    assert!(!test(good.clone()).success().contains("note"));
    assert_says(&test(good.replace("cx22", "cx0")).stdout, &["FAILED", "code 65", "invalid_input"]);
    assert_says(&test(good.replace("{{reeve.secret.hetzner}}", "wrong")).stdout, &["FAILED", "unauthorized"]);
    assert_eq!(hetzner.with(|cloud| (cloud.servers.len(), cloud.made)), (0, 1));
}

#[test]
fn a_server_that_goes_between_two_pages_hides_no_other() {
    let Some((hetzner, reeve, _secrets)) = start() else { return };
    hetzner.with(|cloud| {
        (cloud.page_size, cloud.goes_after_first_page) = (2, Some(1));
        cloud.servers = (1..=5)
            .map(|id| (id, json!({"id": id, "name": "a", "labels": {}, "status": "running"})))
            .collect();
    });
    let request = json!({"connection": {"token": TOKEN, "endpoint": hetzner.url()}, "labels": {}});
    let request = fs::File::open(reeve.stage().write("request", request.to_string())).unwrap();
    let mut provider = std::process::Command::new(workspace_dir().join("examples/hetzner/provider.py"));
    let listed: Value =
        serde_json::from_slice(&provider.arg("list").stdin(request).output().unwrap().stdout).unwrap();
    let ids: Vec<_> =
        listed["machines"].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap()).collect();
    assert_eq!(ids, ["2", "3", "4", "5"]);
}
