//! The commonest health check: a `GET` in the clear, from an IP address.
//!
//! It needs no name lookup, TLS or proxy, so its request is made once, and a probe is one connection
//! with no task of its own.

use std::error::Error;
use std::net::SocketAddr;
use std::pin::pin;

use futures::future::{Either, select};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use reqwest::header::{ACCEPT, CONNECTION, HOST, HeaderValue, USER_AGENT};
use reqwest::{Body, Response};
use tokio::net::TcpStream;
use url::{Host, Position};

use crate::http::{self, Request};

pub struct PlainGet {
    address: SocketAddr,
    request: hyper::Request<String>,
}

impl PlainGet {
    /// `None` for a request that needs the general client.
    pub fn new(request: &Request) -> Option<Self> {
        let ip = match request.url.host().filter(|_| request.url.scheme() == "http")? {
            Host::Ipv4(ip) => ip.into(),
            Host::Ipv6(ip) => ip.into(),
            Host::Domain(_) => return None,
        };
        // This turns a login in the URL into its header.
        let built = request.direct().ok()?.build().ok()?;
        let (url, mut headers) = (built.url(), built.headers().clone());
        for (name, value) in [
            (HOST, &url[Position::BeforeHost..Position::AfterPort]),
            (USER_AGENT, http::USER_AGENT),
            (ACCEPT, "*/*"),
            // Most servers then close first. The side that does keeps the port for a minute.
            (CONNECTION, "close"),
        ] {
            headers.entry(name).or_insert(HeaderValue::from_str(value).ok()?);
        }
        let target = &url[Position::BeforePath..Position::AfterQuery];
        let mut request = hyper::Request::get(target).body(String::new()).ok()?;
        *request.headers_mut() = headers;
        Some(Self { address: SocketAddr::new(ip, url.port_or_known_default()?), request })
    }

    /// Sends it on a new connection, which lasts until `read` has ended.
    pub async fn send<F: Future>(
        &self,
        read: impl FnOnce(Response) -> F,
    ) -> Result<F::Output, Box<dyn Error + Send + Sync>> {
        let stream = TcpStream::connect(self.address).await?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        let exchange = pin!(async {
            let reply = sender.send_request(self.request.clone()).await?;
            Ok(read(reply.map(Body::wrap).into()).await)
        });
        match select(exchange, connection).await {
            Either::Left((result, _)) => result,
            // A connection that has ended has handed its reply or its error to the exchange.
            Either::Right((_, exchange)) => exchange.await,
        }
    }
}
