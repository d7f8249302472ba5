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
use tokio::time::{Instant, sleep_until};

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

pub struct Reading {
    /// If it was asked for as a line, its groups are only there.
    pub status: Status,
    machines: usize,
    /// The status as one line of JSON. Making it is most of the work, so it is empty unless asked for.
    line: Bytes,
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
}

impl SharedStatus {
    pub fn new(control: Arc<dyn Control>, policies: Arc<dyn PolicySource>) -> Self {
        let (not_begun, fast_queue) = Default::default();
        let slow_queue = Cooldowns { any: Instant::now(), repeats: HashMap::new() }.into();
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
        if query.without_machines {
            let _guard = self.fast_queue.lock().await;
            return self.gather(&query, form).await;
        }
        let key = (query.clone(), form.clone());
        let repeat_at = self.slow_queue.lock().await.repeats.remove(&key);
        if let Some(moment) = repeat_at {
            // Outside the queue, so that other questions are answered meanwhile.
            sleep_until(moment).await;
        }
        let mut cooldowns = self.slow_queue.lock().await;
        sleep_until(cooldowns.any).await;
        let begun = Instant::now();
        let outcome = self.gather(&query, form).await;
        let now = Instant::now();
        cooldowns.any = now + ((now - begun) * COOLDOWN_FACTOR).min(MAX_COOLDOWN);
        cooldowns.repeats.retain(|_, moment| *moment > now);
        if let (Ok(reading), Form::Line(_)) = (&outcome, &key.1) {
            let cooldown =
                COOLDOWN_PER_MACHINE.saturating_mul(reading.machines.try_into().unwrap_or(u32::MAX));
            cooldowns.repeats.insert(key, now + cooldown.min(MAX_COOLDOWN));
        }
        outcome
    }

    async fn gather(&self, query: &StatusQuery, form: Form) -> Outcome {
        self.not_begun.lock().remove(&(query.clone(), form.clone()));
        let status = self.control.status(query).await?;
        let Form::Line(view) = form else {
            return Ok(Arc::new(Reading { status, machines: 0, line: Bytes::new() }));
        };
        let policies = self.policies.current();
        let serialise = move || {
            let status = status.shown_to(&view, &policies);
            let machines = status.groups.iter().map(|group| group.machines.len()).sum();
            let line = super::streams::line(&status)?;
            Ok(Arc::new(Reading { status: Status { groups: Vec::new(), ..status }, machines, line }))
        };
        tokio::task::spawn_blocking(serialise).await.map_err(ApiError::internal)?
    }
}
