//! Which host to ask, and when to ask again.

use std::collections::HashSet;
use std::time::Duration;

use parking_lot::Mutex;
use reeve_model::ids::HostId;
use reeve_model::ports::coordinator::HostRecord;
use tokio::time::{Instant, sleep};
use url::Url;

use super::ClientError;
use crate::transport::{Outgoing, Reply, Transport, base, parse_url};
use crate::{ApiError, ErrorCode};

/// How long to try while no host has ever answered: there probably is none.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_millis(500);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq)]
pub struct Candidate {
    pub url: Url,
    /// Set for a host that the cluster named. From here its URL may lead to a stranger.
    pub id: Option<HostId>,
}

type TokenFor = Box<dyn Fn(&Url) -> Option<String> + Send + Sync>;

pub struct Hosts {
    transport: Transport,
    token_for: TokenFor,
    known: Mutex<Known>,
}

struct Known {
    /// The host that answered last comes first.
    candidates: Vec<Candidate>,
    reached: bool,
    /// The URLs that have been sent a token.
    trusted: HashSet<Url>,
}

impl Hosts {
    pub fn new(urls: Vec<Url>, token_for: TokenFor, transport: Transport) -> Self {
        let candidates = urls.into_iter().map(|url| Candidate { url, id: None }).collect();
        let known = Known { candidates, reached: false, trusted: HashSet::new() };
        Self { transport, token_for, known: Mutex::new(known) }
    }

    /// Remembers the cluster's hosts, so that a wait outlives the one that it began on.
    pub fn learn(&self, hosts: &[HostRecord]) {
        let candidates = &mut self.known.lock().candidates;
        candidates.retain(|candidate| candidate.id.is_none());
        let secure = candidates.iter().any(|candidate| candidate.url.scheme() == "https");
        let learnt: Vec<_> = hosts
            .iter()
            .filter_map(|host| Some(Candidate { url: parse_url(&host.url).ok()?, id: Some(host.id.clone()) }))
            .filter(|host| !secure || host.url.scheme() == "https")
            .filter(|host| candidates.iter().all(|given| given.url != host.url))
            .collect();
        candidates.extend(learnt);
    }

    /// Goes round the hosts until one gives a lasting answer, or `retry_for` is over.
    pub async fn send(&self, outgoing: &Outgoing, retry_for: Duration) -> Result<Reply, ClientError> {
        let start = Instant::now();
        let mut pause = FIRST_PAUSE;
        let mut in_doubt = false;
        loop {
            let (mut refusal, mut silent, mut may_recover) = (None, Vec::new(), false);
            let candidates = self.known.lock().candidates.clone();
            for candidate in candidates {
                match self.ask(&candidate, outgoing).await {
                    Err(ClientError::Unreachable { causes, in_doubt: sent }) => {
                        in_doubt |= sent;
                        silent.extend(causes);
                    }
                    Err(ClientError::Api(error)) if error.code.is_transient() => {
                        may_recover = true;
                        refusal = Some(error);
                    }
                    // Another host may be set up better.
                    Err(ClientError::Api(error))
                        if matches!(error.code, ErrorCode::PeerMismatch | ErrorCode::Unauthorized) =>
                    {
                        refusal.get_or_insert(error);
                    }
                    settled => {
                        self.known.lock().candidates.sort_by_key(|other| *other != candidate);
                        return settled;
                    }
                }
            }
            let retry_for = match (&refusal, self.known.lock().reached) {
                (Some(_), _) if !may_recover => Duration::ZERO,
                (_, true) => retry_for,
                (_, false) => FIRST_CONTACT_TIMEOUT,
            };
            if start.elapsed() >= retry_for {
                return Err(refusal.map_or(ClientError::Unreachable { causes: silent, in_doubt }, Into::into));
            }
            sleep(pause).await;
            pause = (pause * 2).min(MAX_PAUSE);
        }
    }

    /// One attempt on one host. Only a success is `Ok`.
    pub async fn ask(&self, candidate: &Candidate, outgoing: &Outgoing) -> Result<Reply, ClientError> {
        let silent = |cause: &str, sent: bool| ClientError::Unreachable {
            causes: vec![format!("{}: {cause}", base(&candidate.url))],
            in_doubt: sent && !outgoing.method.is_safe(),
        };
        let (url, mut outgoing) = (&candidate.url, outgoing.clone());
        let token = (self.token_for)(url);
        if let Some(token) = &token {
            outgoing = outgoing.with_token(token);
            self.known.lock().trusted.insert(url.clone());
        }
        let reply = match &candidate.id {
            Some(id) => self.transport.send_to(id, url, outgoing).await,
            None => self.transport.send(url, &outgoing).await,
        };
        let reply = match reply.map_err(|failure| silent(&failure.cause, failure.sent))? {
            Reply::Whole { status, body, .. } if !status.is_success() => match ApiError::from_body(&body) {
                Some(error) if error.code == ErrorCode::WrongHost => {
                    return Err(silent(&error.message, false));
                }
                Some(error) if error.code == ErrorCode::Unauthorized && token.is_none() => {
                    Err(self.unless_restarting(url, error).into())
                }
                Some(error) => Err(error.into()),
                None => return Err(silent(&format!("something else answers there, with {status}"), true)),
            },
            reply => Ok(reply),
        };
        self.known.lock().reached = true;
        reply
    }

    /// A host may have started between the choice of no token and the request, which is then worth
    /// another try. So is one to a port whose host has gone.
    fn unless_restarting(&self, url: &Url, refusal: ApiError) -> ApiError {
        if (self.token_for)(url).is_none() && !self.known.lock().trusted.contains(url) {
            return refusal;
        }
        ApiError::new(ErrorCode::Unavailable, format!("the host at {} has stopped or changed", base(url)))
    }
}
