//! The proxy in front of moto. Besides faults, it adds EC2's rules for client tokens:
//!
//! - A repeat gives the same instance, or `IdempotentInstanceTerminated` once that is terminated.
//! - A repeat with other parameters gives `IdempotentParameterMismatch`, even if the first call was
//!   refused for capacity.
//! - A token is scoped to its subnet, so that in another one it launches a second instance.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::response::Response;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

use super::{Element, Fault, Faults, Moto, Query, documented};

/// A status and a body.
type Reply = (u16, String);

/// A running proxy. Each has its own faults and tokens, so tests can share one moto.
pub struct Proxy {
    url: String,
    ec2: Arc<Mutex<Ec2>>,
    runtime: Option<Runtime>,
}

struct Ec2 {
    moto: Moto,
    faults: Faults,
    calls: Vec<Query>,
    /// By token and subnet: the first call, and the instance that the token has launched.
    tokens: BTreeMap<(String, String), (Query, Option<String>)>,
    /// By instance: what is left of [`Faults::visibility`].
    visibility: BTreeMap<String, VecDeque<bool>>,
    /// Every page ever prepared. A page's token is its position.
    pages: Vec<String>,
    /// When the bucket for launches is full again.
    bucket_full_at: Instant,
}

impl Proxy {
    pub fn start(moto: &Moto) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        listener.set_nonblocking(true).expect("a socket");
        let url = format!("http://{}", listener.local_addr().expect("it is bound"));
        let ec2 = Arc::new(Mutex::new(Ec2 {
            moto: moto.clone(),
            faults: Faults::default(),
            calls: Vec::new(),
            tokens: BTreeMap::new(),
            visibility: BTreeMap::new(),
            pages: Vec::new(),
            bucket_full_at: Instant::now(),
        }));
        let router = Router::new().fallback(serve).with_state(ec2.clone());
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime");
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await });
        Self { url, ec2, runtime: Some(runtime) }
    }

    /// The endpoint to give clients, as through [`super::environment`].
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Changes what the proxy does from now on.
    pub fn faults<T>(&self, change: impl FnOnce(&mut Faults) -> T) -> T {
        change(&mut self.ec2.lock().faults)
    }

    /// The parameters of each call of an action so far, failed ones included.
    pub fn calls(&self, action: &str) -> Vec<BTreeMap<String, String>> {
        self.ec2.lock().calls.iter().filter(|call| parameter(call, "Action") == action).cloned().collect()
    }

    /// Every action that has been called.
    pub fn actions(&self) -> BTreeSet<String> {
        self.ec2.lock().calls.iter().map(|call| parameter(call, "Action").to_owned()).collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // Unlike a plain drop, this is allowed inside another runtime.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

async fn serve(State(ec2): State<Arc<Mutex<Ec2>>>, body: Bytes) -> Response {
    // Parameter Store speaks JSON.
    let query = match serde_json::from_slice::<Query>(&body) {
        Ok(asked) => asked.into_iter().chain([("Action".into(), "GetParameter".into())]).collect(),
        Err(_) => url::form_urlencoded::parse(&body).into_owned().collect(),
    };
    let answer = tokio::task::spawn_blocking(move || ec2.lock().answer(query));
    let (fault, (status, text)) = answer.await.expect("moto answers");
    if let Fault::SlowReply(delay) = fault {
        tokio::time::sleep(delay).await;
    }
    let body = match fault {
        Fault::LoseReply => {
            Body::from_stream(futures::stream::iter([Err::<Bytes, _>(io::Error::other("lost"))]))
        }
        _ => text.into(),
    };
    Response::builder().status(status).header("content-type", "text/xml").body(body).expect("a valid status")
}

fn parameter<'a>(query: &'a Query, name: &str) -> &'a str {
    query.get(name).map_or("", String::as_str)
}

fn error(status: u16, code: &str) -> Reply {
    let error = format!("<Error><Code>{code}</Code><Message>The proxy says so.</Message></Error>");
    (status, format!("<Response><Errors>{error}</Errors><RequestID>0</RequestID></Response>"))
}

impl Ec2 {
    fn answer(&mut self, query: Query) -> (Fault, Reply) {
        self.calls.push(query.clone());
        let action = parameter(&query, "Action");
        let fault = self.faults.take(action);
        let named = query.get("InstanceId.1").or(query.get("InstanceId")).or(query.get("ResourceId.1"));
        let reply =
            match (fault, action) {
                (Fault::Throttle, _) => error(503, "RequestLimitExceeded"),
                (Fault::Error(status, code), _) => error(status, code),
                _ if named.is_some_and(|id| !self.shows(id)) => error(400, "InvalidInstanceID.NotFound"),
                (_, "RunInstances") if !documented::take_token(&self.faults, &mut self.bucket_full_at) => {
                    error(503, "RequestLimitExceeded")
                }
                (_, "RunInstances") => self.launch(&query),
                (_, "DescribeInstances")
                    if self.faults.zone_down.as_ref().is_some_and(|down| {
                        named.is_none_or(|id| self.moto.instance(id).subnet == *down)
                    }) =>
                {
                    error(503, "Unavailable")
                }
                (_, "DescribeInstances") if named.is_none() => self.list(query.clone()),
                (_, "DescribeInstances") => self.describe(&query),
                (_, "DescribeSpotInstanceRequests") => (200, documented::spot_requests(&self.faults)),
                (_, "DescribeInstanceStatus") => (200, documented::statuses(&self.faults)),
                (_, "GetParameter") => documented::parameter(&self.faults, parameter(&query, "Name")),
                _ => self.moto.send(&query),
            };
        (fault, reply)
    }

    fn describe(&self, query: &Query) -> Reply {
        match self.moto.send(query) {
            (200, body) => (200, documented::with_states(&self.faults, Element::parse(&body)).to_string()),
            failure => failure,
        }
    }

    fn shows(&mut self, id: &str) -> bool {
        let in_turn = self.visibility.get_mut(id).and_then(VecDeque::pop_front).unwrap_or(true);
        in_turn && !self.faults.hidden.contains(id)
    }

    fn launch(&mut self, query: &Query) -> Reply {
        let subnet = parameter(query, "SubnetId");
        let scope = (parameter(query, "ClientToken").to_owned(), subnet.to_owned());
        match self.tokens.entry(scope.clone()).or_insert_with(|| (query.clone(), None)).clone() {
            (first, _) if first != *query => return error(400, "IdempotentParameterMismatch"),
            (_, Some(id)) => return self.repeat(&id),
            (_, None) => {}
        }
        let lacks_spot = self.faults.no_spot && query.contains_key("InstanceMarketOptions.MarketType");
        let is_down = self.faults.zone_down.as_deref() == Some(subnet);
        if lacks_spot || is_down || !self.faults.has_capacity(parameter(query, "InstanceType"), subnet) {
            return error(500, "InsufficientInstanceCapacity");
        }
        let (status, body) = self.moto.send(query);
        if status == 200 {
            let id = Element::parse(&body).text("instancesSet/item/instanceId");
            self.tokens.insert(scope, (query.clone(), Some(id.clone())));
            self.visibility.insert(id.clone(), self.faults.visibility.clone().into());
            if self.faults.overbooked.contains(subnet) {
                self.moto.terminate(&id);
                self.faults.states.insert(id.clone(), ("terminated", "Server.InsufficientInstanceCapacity"));
            }
            self.faults.hidden.extend(self.faults.hide_new.then_some(id));
        }
        (status, body)
    }

    fn repeat(&self, id: &str) -> Reply {
        let reply = self.moto.call("DescribeInstances", &[("InstanceId.1", id)]);
        let reservation = reply.all("reservationSet/item")[0];
        if reservation.text("instancesSet/item/instanceState/name") == "terminated" {
            return error(400, "IdempotentInstanceTerminated");
        }
        (200, Element::parent("RunInstancesResponse", reservation.children.clone()).to_string())
    }

    fn list(&mut self, mut query: Query) -> Reply {
        if let Some(token) = query.get("NextToken") {
            let page = token.parse().ok().and_then(|position: usize| self.pages.get(position));
            return page.map_or_else(|| error(400, "InvalidParameterValue"), |page| (200, page.clone()));
        }
        let page_size = query.remove("MaxResults").and_then(|size| size.parse().ok()).unwrap_or(usize::MAX);
        // moto lacks this filter.
        let by_token = parameter(&query, "Filter.1.Name") == "client-token";
        let token = query.get("Filter.1.Value.1").filter(|_| by_token).cloned();
        query.retain(|name, _| !(by_token && name.starts_with("Filter.")));
        let (status, body) = self.describe(&query);
        if status != 200 {
            return (status, body);
        }
        let mut found: Vec<_> =
            Element::parse(&body).all("reservationSet/item").into_iter().cloned().collect();
        found.retain(|reservation| {
            let field = |name| reservation.text(&format!("instancesSet/item/{name}"));
            token.as_ref().is_none_or(|token| *token == field("clientToken"))
                && self.shows(&field("instanceId"))
        });
        let mut pages: Vec<&[Element]> = match self.faults.empty_pages {
            true => found.chunks(1).flat_map(|page| [&[], page]).collect(),
            false => found.chunks(page_size).collect(),
        };
        pages.resize(pages.len().max(1), &[]);
        let (first, end) = (self.pages.len(), self.pages.len() + pages.len());
        for (next, page) in (first + 1..).zip(pages) {
            let mut parts = vec![Element::parent("reservationSet", page.to_vec())];
            parts.extend((next < end).then(|| Element::leaf("nextToken", &next.to_string())));
            self.pages.push(Element::parent("DescribeInstancesResponse", parts).to_string());
        }
        (200, std::mem::take(&mut self.pages[first]))
    }
}
