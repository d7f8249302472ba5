//! One reading and one serialisation of the status for all who ask at the same time.
//!
//! Nothing is cached: a reader only joins a reading that has not begun, so it always sees what was
//! accepted before it asked.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, Shared};
use parking_lot::Mutex;
use reeve_model::control::{Control, StatusQuery};
use reeve_model::policy::PolicySource;
use reeve_model::status::Status;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};

use super::auth::View;
use super::redact::Redact;
use crate::ApiError;

/// After listing machines, pause this many times as long as it took. So making these readings takes
/// about a quarter of one core, however many ask.
const COOLDOWN_FACTOR: u32 = 3;
/// The same line is not made again before this has passed for each machine in it. So those who keep
/// asking for megabytes are answered together, and seldom.
const COOLDOWN_PER_MACHINE: Duration = Duration::from_micros(100);
const MAX_COOLDOWN: Duration = Duration::from_secs(1);
/// A line of this many bytes is made again only once the last has been sent to all its readers, so
/// that the host holds one of them and not many. A reader that is slower than this is not waited for.
const LARGE_LINE: usize = 1 << 20;
const SLOW_READER: Duration = Duration::from_secs(3);
/// About what a machine with a few labels takes in a line.
const BYTES_PER_MACHINE: usize = 512;

pub struct Reading {
    /// If it was asked for as a line, its groups are only there.
    pub status: Status,
    /// The status as one line of JSON. Making it is most of the work, so it is empty unless asked for.
    line: Bytes,
}

/// Drops its sender when the last reader is done with it.
struct Line {
    bytes: Bytes,
    _in_use: oneshot::Sender<()>,
}

impl AsRef<[u8]> for Line {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

type Outcome = Result<Arc<Reading>, ApiError>;
type Key = (StatusQuery, Form);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Form {
    Value,
    Line(View),
}

#[derive(Clone)]
pub struct SharedStatus(Arc<Inner>);

struct Inner {
    control: Arc<dyn Control>,
    policies: Arc<dyn PolicySource>,
    not_begun: Mutex<HashMap<Key, Shared<BoxFuture<'static, Outcome>>>>,
    /// Held during a reading with machines.
    slow_queue: tokio::sync::Mutex<Cooldowns>,
    /// Held during a reading without, which thus never queues behind a long one.
    fast_queue: tokio::sync::Mutex<()>,
}

/// When the next reading with machines may begin.
struct Cooldowns {
    any: Instant,
    repeats: HashMap<Key, Instant>,
    /// The last large line, and its end.
    large: Option<(Key, oneshot::Receiver<()>)>,
}

impl SharedStatus {
    pub fn new(control: Arc<dyn Control>, policies: Arc<dyn PolicySource>) -> Self {
        let (not_begun, fast_queue) = Default::default();
        let slow_queue = Cooldowns { any: Instant::now(), repeats: HashMap::new(), large: None }.into();
        Self(Arc::new(Inner { control, policies, not_begun, slow_queue, fast_queue }))
    }

    pub async fn read(&self, query: &StatusQuery) -> Outcome {
        self.join(query, Form::Value).await
    }

    /// What a caller may see of the status, as one line of JSON.
    pub async fn line(&self, query: &StatusQuery, view: &View) -> Result<Bytes, ApiError> {
        Ok(self.join(query, Form::Line(view.clone())).await?.line.clone())
    }

    async fn join(&self, query: &StatusQuery, form: Form) -> Outcome {
        let begin = || {
            // A task of its own, so that a reader who hangs up fails no other.
            let task = tokio::spawn(self.0.clone().read_queued(query.clone(), form.clone()));
            task.map(|joined| joined.map_err(ApiError::internal)?).boxed().shared()
        };
        let reading =
            self.0.not_begun.lock().entry((query.clone(), form.clone())).or_insert_with(begin).clone();
        reading.await
    }
}

impl Inner {
    async fn read_queued(self: Arc<Self>, query: StatusQuery, form: Form) -> Outcome {
        let (key, (in_use, sent)) = ((query, form), oneshot::channel());
        if key.0.without_machines {
            let _guard = self.fast_queue.lock().await;
            return Ok(self.gather(&key, in_use).await?.0);
        }
        // Outside the queue, so that other questions are answered meanwhile.
        self.wait_to_repeat(&key).await;
        let mut cooldowns = self.slow_queue.lock().await;
        sleep_until(cooldowns.any).await;
        let begun = Instant::now();
        let outcome = self.gather(&key, in_use).await;
        let now = Instant::now();
        cooldowns.any = now + ((now - begun) * COOLDOWN_FACTOR).min(MAX_COOLDOWN);
        cooldowns.repeats.retain(|_, moment| *moment > now);
        let (reading, machines) = outcome?;
        if reading.line.len() >= LARGE_LINE {
            cooldowns.large = Some((key.clone(), sent));
        }
        if let Form::Line(_) = key.1 {
            let cooldown = COOLDOWN_PER_MACHINE.saturating_mul(machines.try_into().unwrap_or(u32::MAX));
            cooldowns.repeats.insert(key, now + cooldown.min(MAX_COOLDOWN));
        }
        Ok(reading)
    }

    async fn wait_to_repeat(&self, key: &Key) {
        let (repeat_at, large) = {
            let mut cooldowns = self.slow_queue.lock().await;
            (cooldowns.repeats.remove(key), cooldowns.large.take_if(|(of, _)| of == key))
        };
        if let Some((_, sent)) = large {
            let _ = timeout(SLOW_READER, sent).await;
        }
        if let Some(moment) = repeat_at {
            sleep_until(moment).await;
        }
    }

    /// Also gives the number of machines in it.
    async fn gather(
        &self,
        key: &Key,
        _in_use: oneshot::Sender<()>,
    ) -> Result<(Arc<Reading>, usize), ApiError> {
        self.not_begun.lock().remove(key);
        let status = self.control.status(&key.0).await?;
        let Form::Line(view) = key.1.clone() else {
            return Ok((Arc::new(Reading { status, line: Bytes::new() }), 0));
        };
        let policies = self.policies.current();
        let serialise = move || {
            let status = status.shown_to(&view, &policies);
            let machines: usize = status.groups.iter().map(|group| group.machines.len()).sum();
            let bytes = super::streams::line(&status, machines * BYTES_PER_MACHINE)?;
            let line = Bytes::from_owner(Line { bytes, _in_use });
            Ok((Arc::new(Reading { status: Status { groups: Vec::new(), ..status }, line }), machines))
        };
        tokio::task::spawn_blocking(serialise).await.map_err(ApiError::internal)?
    }
}
