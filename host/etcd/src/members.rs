//! Reaching etcd through whichever member answers.
//!
//! The client's own balancer keeps sending calls to a member that is dead or frozen. So there is a
//! client for each member, and the one that last answered is asked first.

use std::error::Error as _;
use std::time::Duration;

use etcd_client::{Client, Error, GetOptions, GetResponse, KeyValue, Txn, TxnResponse};
use futures::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use reeve_model::ports::coordinator::{MAX_RECORD_SIZE, StoreError};
use reeve_model::time::format_duration;
use tokio::time::{Instant, sleep, timeout};

use crate::EtcdOptions;

/// How long a member has for a call, connecting included.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a member may be silent before the next is asked as well.
const HEAD_START: Duration = Duration::from_millis(400);
/// For how long after its last answer a member is trusted with a write without being asked first.
const TRUSTED_FOR: Duration = Duration::from_millis(250);
/// Keys in one page of a listing.
const PAGE_KEYS: usize = 128;
/// A page of the largest records, with room for their keys.
const MAX_REPLY_SIZE: usize = 2 * PAGE_KEYS * MAX_RECORD_SIZE;
/// How often a listing is begun before giving up. Compaction can take its revision away.
const LISTING_TRIES: usize = 3;

/// etcd has no code of its own for this.
const AUTH_IS_OFF: &str = "authentication is not enabled";

struct Member {
    endpoint: String,
    client: tokio::sync::Mutex<Option<Client>>,
}

pub struct Members {
    options: EtcdOptions,
    all: Vec<Member>,
    /// The member to ask first, and when it last answered.
    preferred: Mutex<(usize, Option<Instant>)>,
}

impl Members {
    pub fn new(options: EtcdOptions) -> Self {
        let member = |endpoint: &String| Member { endpoint: endpoint.clone(), client: Default::default() };
        Self { all: options.endpoints.iter().map(member).collect(), options, preferred: Mutex::default() }
    }

    /// Makes a call that does no harm if it is made twice, or late. The first answer counts.
    pub async fn ask<T, F>(&self, limit: Duration, call: impl Fn(Client) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let first = self.preferred.lock().0;
        let mut waiting = (0..self.all.len()).map(|offset| (first + offset) % self.all.len());
        let (mut attempts, mut failures) = (FuturesUnordered::new(), Vec::new());
        loop {
            if let Some(index) = waiting.next() {
                attempts.push(self.attempt(index, limit, &call));
            }
            tokio::select! {
                outcome = attempts.next() => match outcome {
                    Some(Ok(answer)) => return Ok(answer),
                    Some(Err(failure)) => failures.push(failure),
                    None => return Err(unavailable(failures)),
                },
                () = sleep(HEAD_START), if waiting.len() > 0 => {}
            }
        }
    }

    /// Sends a transaction once, to a member that has just answered a read of `key`. A second copy
    /// could land after the first had been reported, and bring back a record that was deleted.
    pub async fn commit(&self, key: &str, transaction: Txn) -> Result<TxnResponse, StoreError> {
        let trusted = self.preferred.lock().1.is_some_and(|answered| answered.elapsed() < TRUSTED_FOR);
        if !trusted && self.all.len() > 1 {
            self.range(key, GetOptions::new().with_count_only()).await?;
        }
        let index = self.preferred.lock().0;
        let send = |mut client: Client| async move { client.txn(transaction).await };
        self.attempt(index, CALL_TIMEOUT, send).await.map_err(|failure| unavailable(vec![failure]))
    }

    pub async fn get(&self, key: &str) -> Result<Option<KeyValue>, StoreError> {
        Ok(self.range(key, GetOptions::new()).await?.take_kvs().pop())
    }

    pub async fn range(
        &self,
        key: impl Into<Vec<u8>>,
        options: GetOptions,
    ) -> Result<GetResponse, StoreError> {
        let key = key.into();
        self.ask(CALL_TIMEOUT, |client| {
            let (key, options) = (key.clone(), options.clone());
            async move {
                client.kv_client().max_decoding_message_size(MAX_REPLY_SIZE).get(key, Some(options)).await
            }
        })
        .await
    }

    /// All keys that start with `prefix`, in order, as they were at one revision.
    pub async fn list(&self, prefix: &str) -> Result<Vec<KeyValue>, StoreError> {
        // No UTF-8 text has this byte, so it is past every key with the prefix.
        let end = [prefix.as_bytes(), &[u8::MAX]].concat();
        let (mut found, mut revision, mut tries) = (Vec::<KeyValue>::new(), 0, 1);
        loop {
            let start = found.last().map_or(prefix.into(), |last| [last.key(), &[0]].concat());
            let options = GetOptions::new().with_range(end.clone()).with_limit(PAGE_KEYS as i64);
            match self.range(start, options.with_revision(revision)).await {
                Ok(mut page) => {
                    if found.is_empty() {
                        revision = page.header().map_or(0, |header| header.revision());
                    }
                    found.extend(page.take_kvs());
                    if !page.more() {
                        return Ok(found);
                    }
                }
                Err(_) if !found.is_empty() && tries < LISTING_TRIES => {
                    (found, revision, tries) = (Vec::new(), 0, tries + 1);
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn attempt<T, F>(
        &self,
        index: usize,
        limit: Duration,
        call: impl FnOnce(Client) -> F,
    ) -> Result<T, String>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let member = &self.all[index];
        let work = async { call(self.client(member).await?).await.map_err(describe) };
        let late = |_| Err(format!("no answer within {}", format_duration(limit)));
        let outcome = timeout(limit, work).await.unwrap_or_else(late);
        let mut preferred = self.preferred.lock();
        if outcome.is_ok() {
            *preferred = (index, Some(Instant::now()));
        } else {
            if preferred.0 == index {
                *preferred = ((index + 1) % self.all.len(), None);
            }
            // A new connection also brings a new token, and any renewed certificate.
            if let Ok(mut client) = member.client.try_lock() {
                *client = None;
            }
        }
        outcome.map_err(|why| format!("{}: {why}", member.endpoint))
    }

    async fn client(&self, member: &Member) -> Result<Client, String> {
        let mut client = member.client.lock().await;
        if let Some(client) = &*client {
            return Ok(client.clone());
        }
        let options = self.options.for_endpoint(&member.endpoint)?.with_connect_timeout(CALL_TIMEOUT);
        let connect = |options| Client::connect([&member.endpoint], Some(options));
        let connected = match self.options.user.as_ref().zip(self.options.password.as_ref()) {
            Some((user, password)) => {
                match connect(options.clone().with_user(user, password).with_auto_token_refresh(true)).await {
                    // Once it is turned on, a call fails, and the next connection logs in.
                    Err(Error::GRpcStatus(status)) if status.message().contains(AUTH_IS_OFF) => {
                        connect(options).await
                    }
                    connected => connected,
                }
            }
            None => connect(options).await,
        };
        Ok(client.insert(connected.map_err(describe)?).clone())
    }
}

fn unavailable(mut failures: Vec<String>) -> StoreError {
    // In a fixed order, so that the same trouble gives the same message.
    failures.sort();
    StoreError::Unavailable(format!("cannot use etcd at {}", failures.join("; ")))
}

/// The innermost cause, which is the one that says what happened.
fn describe(error: Error) -> String {
    let (summary, source) = match &error {
        Error::GRpcStatus(status) => (status.message().to_owned(), status.source()),
        Error::TransportError(error) => (error.to_string(), error.source()),
        other => (other.to_string(), None),
    };
    std::iter::successors(source, |cause| (*cause).source()).last().map_or(summary, ToString::to_string)
}
