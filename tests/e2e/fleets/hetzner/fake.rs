//! Hetzner Cloud's servers, as its API reference describes them: pages, a rate limit, unique names,
//! strict labels, and locations that sell out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub const TOKEN: &str = "jEheVytlAoFl7F8MqUQ7jAo2hOXASztX";
pub const ROOT_PASSWORD: &str = "YItygq1v3GYjjMomLaKc";

type Reply = (u16, Value);

#[derive(Default)]
pub struct Cloud {
    pub servers: BTreeMap<u64, Value>,
    pub made: u64,
    pub page_size: usize,
    /// Every so many requests, one is throttled.
    pub throttle_every: u64,
    /// So many creations take effect, and are answered with a timeout.
    pub lost_replies: u32,
    pub sold_out: BTreeSet<&'static str>,
    pub goes_after_first_page: Option<u64>,
    requests: u64,
}

pub struct Hetzner {
    url: String,
    cloud: Arc<Mutex<Cloud>>,
    _runtime: tokio::runtime::Runtime,
}

impl Hetzner {
    pub fn start() -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let cloud = Arc::new(Mutex::new(Cloud { page_size: 50, ..Cloud::default() }));
        runtime.spawn(
            axum::serve(listener, Router::new().fallback(serve).with_state(cloud.clone())).into_future(),
        );
        Self { url, cloud, _runtime: runtime }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn with<T>(&self, look: impl FnOnce(&mut Cloud) -> T) -> T {
        look(&mut self.cloud.lock())
    }
}

async fn serve(
    State(cloud): State<Arc<Mutex<Cloud>>>,
    (method, uri, headers): (Method, Uri, HeaderMap),
    Query(query): Query<HashMap<String, String>>,
    body: String,
) -> (StatusCode, Json<Value>) {
    let mut cloud = cloud.lock();
    cloud.requests += 1;
    let id = uri.path().strip_prefix("/v1/servers/").and_then(|id| id.parse().ok());
    let (status, reply) = match (method, uri.path()) {
        _ if headers.get("authorization").is_none_or(|given| *given != format!("Bearer {TOKEN}")) => {
            error(401, "unauthorized")
        }
        _ if cloud.requests.is_multiple_of(cloud.throttle_every) => error(429, "rate_limit_exceeded"),
        (Method::GET, "/v1/servers") => cloud.list(&query),
        (Method::POST, "/v1/servers") => cloud.create(serde_json::from_str(&body).unwrap()),
        (Method::DELETE, _) if id.and_then(|id| cloud.servers.remove(&id)).is_some() => {
            (200, json!({"action": {}}))
        }
        _ => error(404, "not_found"),
    };
    (StatusCode::from_u16(status).unwrap(), Json(reply))
}

fn error(status: u16, code: &str) -> Reply {
    (status, json!({"error": {"code": code, "message": "the fake says so"}}))
}

/// Whether text has only letters, digits and `inner`, with none of the last at either end.
fn is_made_of(text: &str, inner: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || inner.contains(c))
}

impl Cloud {
    fn create(&mut self, mut server: Value) -> Reply {
        let has_good_labels =
            server["labels"].as_object().unwrap().values().all(|it| is_made_of(it.as_str().unwrap(), "._-"));
        if !has_good_labels
            || !is_made_of(server["name"].as_str().unwrap(), "-.")
            || server["server_type"] != "cx22"
        {
            return error(422, "invalid_input");
        }
        if self.servers.values().any(|other| other["name"] == server["name"]) {
            return error(409, "uniqueness_error");
        }
        if self.sold_out.contains(server["location"].as_str().unwrap()) {
            return error(412, "resource_unavailable");
        }
        self.made += 1;
        (server["id"], server["status"], server["created"]) =
            (self.made.into(), "initializing".into(), "2026-01-30T23:55:00+00:00".into());
        server["public_net"] = json!({"ipv4": {"ip": format!("192.0.2.{}", self.made)}});
        self.servers.insert(self.made, server.clone());
        if let Some(left) = self.lost_replies.checked_sub(1) {
            self.lost_replies = left;
            return error(504, "timeout");
        }
        (201, json!({"server": server, "action": {}, "root_password": ROOT_PASSWORD}))
    }

    fn list(&mut self, query: &HashMap<String, String>) -> Reply {
        self.servers.values_mut().for_each(|server| server["status"] = "running".into());
        let selector = query.get("label_selector").into_iter().flat_map(|selector| selector.split(','));
        let labels: Vec<_> = selector.map(|pair| pair.split_once('=').unwrap()).collect();
        let matches = |server: &&Value| {
            query.get("name").is_none_or(|name| server["name"] == *name)
                && labels.iter().all(|(key, value)| server["labels"][key] == *value)
        };
        let found: Vec<_> = self.servers.values().filter(matches).cloned().collect();
        let page: usize = query["page"].parse().unwrap();
        let pagination = json!({"next_page": (page * self.page_size < found.len()).then_some(page + 1), "total_entries": found.len()});
        self.goes_after_first_page.take().map(|id| self.servers.remove(&id));
        (
            200,
            json!({"servers": found.chunks(self.page_size).nth(page - 1).unwrap_or_default(), "meta": {"pagination": pagination}}),
        )
    }
}
