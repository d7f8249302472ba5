//! What the dashboard is served from: its files, pages of machines, and sizes over time.

use std::sync::Arc;

use reeve_model::status::MachineState;
use reeve_model::time::Timestamp;
use serde_json::{Value, json};

use crate::fake::*;

async fn read(host: &TestHost, path: &str) -> Value {
    let response = host.raw(&format!("GET {path}")).bearer_auth(READ_TOKEN).send().await.unwrap();
    response.error_for_status().unwrap().json().await.unwrap()
}

#[tokio::test]
async fn a_host_without_a_leader_serves_every_file_under_a_strict_policy() {
    let host = TestHost::start("a").await;
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/dashboard")).unwrap() {
        let file = file.unwrap();
        let route = match file.file_name().to_str().unwrap() {
            "types.d.ts" => continue,
            "index.html" => "GET /".into(),
            name => format!("GET /dashboard/{name}"),
        };
        let response = host.raw(&route).send().await.unwrap();
        assert_eq!(response.status(), 200, "{route}");
        let policy = response.headers()["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"), "{policy}");
        assert_eq!(response.text().await.unwrap(), std::fs::read_to_string(file.path()).unwrap());
    }
    assert_eq!(refusal(host.raw("GET /dashboard/..%2FCargo.toml")).await.1, "not_found");
}

#[tokio::test]
async fn machines_come_in_pages_oldest_first_and_filters_narrow_them_but_not_the_counts() {
    let host = TestHost::leading("a").await;
    let mut web = group(5);
    for (number, machine) in (0..).zip(&mut web.machines) {
        machine.id = format!("web-{number}").into();
        machine.launched_at = Timestamp(10 - number);
    }
    web.machines[1].state = MachineState::Starting;
    web.machines[1].revision = "new".into();
    web.machines[2].revision = "new".into();
    web.machines[3].labels = Arc::new([("zone".into(), "North".into())].into());
    host.fake.change(|state| state.groups = vec![web]);

    for (query, matching, ids) in [
        ("offset=1&limit=2", 5, &["web-3", "web-2"][..]),
        ("offset=18446744073709551615", 5, &[]),
        ("revision=new", 2, &["web-2", "web-1"]),
        ("revision=new&state=ready", 1, &["web-2"]),
        ("search=ZONE%3Dnorth+web", 1, &["web-3"]),
        ("search=north+web-2", 0, &[]),
    ] {
        let page = read(&host, &format!("/v1/groups/web/machines?{query}")).await;
        let found: Vec<_> = page["machines"].as_array().unwrap().iter().map(|it| &it["id"]).collect();
        assert_eq!(json!([page["matching"], found]), json!([matching, ids]), "{query}");
        assert_eq!(page["states"], json!({"ready": 4, "starting": 1}));
        assert_eq!(page["revisions"], json!({"r": 3, "new": 2}));
    }
}

#[tokio::test]
async fn a_wrong_filter_or_group_is_refused_by_name() {
    let host = TestHost::leading("a").await;
    host.fake.change(|state| state.groups = vec![group(1)]);
    let long = format!("web/machines?search={}", "x".repeat(201));
    for (path, status, words) in [
        ("web/machines?limit=0", 400, "from 1 to 1000"),
        ("web/machines?limit=1001", 400, "from 1 to 1000"),
        ("web/machines?offset=-1", 400, "offset"),
        ("web/machines?state=asleep", 400, "asleep"),
        ("web/machines?serach=x", 400, "serach"),
        (&long, 400, "at most 200"),
        ("wbe/machines", 404, "wbe"),
        ("wbe/sizes", 404, "wbe"),
    ] {
        let said = refusal(host.raw(&format!("GET /v1/groups/{path}")).bearer_auth(TOKEN)).await;
        assert!(said.0 == status && said.2.contains(words), "{path}: {said:?}");
    }
}

#[tokio::test]
async fn sizes_are_sampled_as_they_change_and_end_with_the_present() {
    let host = TestHost::leading("a").await;
    for (size, expected) in [(3, json!([3, 3])), (5, json!([3, 5, 5]))] {
        host.fake.change(|state| state.groups = vec![group(size)]);
        let totals = async || -> Value {
            let sizes = read(&host, "/v1/groups/web/sizes").await;
            sizes.as_array().unwrap().iter().map(|it| it["total"].clone()).collect()
        };
        soon(async { while totals().await != expected {} }).await;
    }
}
