//! Keeping to EC2's rate limits. EC2 has a token bucket for each action, which all callers in the
//! account share. Each bucket here starts as AWS documents it, and follows what EC2 answers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// What a call that had to wait, and was then served, does to the rate. An account may have more.
const FASTER: f64 = 1.05;
/// What a throttled call does to it.
const SLOWER: f64 = 0.8;
/// How far the rate may stray from the documented one, in either direction.
const RANGE: f64 = 8.0;
/// The share of a pause that is added at random, so that hosts do not fall into step.
const JITTER: f64 = 0.2;

#[derive(Default)]
pub struct Pacer(Mutex<HashMap<&'static str, Arc<Lane>>>);

struct Lane {
    size: f64,
    documented_rate: f64,
    /// Callers take their tokens in the order of their arrival.
    queue: tokio::sync::Mutex<()>,
    bucket: Mutex<Bucket>,
}

struct Bucket {
    tokens: f64,
    /// Tokens a second.
    rate: f64,
    filled_at: Instant,
}

/// Leave to make one call.
pub struct Turn {
    lane: Arc<Lane>,
    waited: bool,
}

impl Pacer {
    pub async fn wait(&self, action: &'static str) -> Turn {
        let lane = self.0.lock().entry(action).or_insert_with(|| Lane::new(action).into()).clone();
        let (place, mut waited) = (lane.queue.lock().await, false);
        while let Some(pause) = lane.take() {
            sleep(pause.mul_f64(1.0 + JITTER * fastrand::f64())).await;
            waited = true;
        }
        drop(place);
        Turn { lane, waited }
    }
}

impl Lane {
    fn new(action: &str) -> Self {
        let (size, rate) = match action {
            "RunInstances" => (5.0, 2.0),
            _ if action.starts_with("Describe") => (100.0, 20.0),
            _ => (50.0, 5.0),
        };
        let bucket = Mutex::new(Bucket { tokens: size, rate, filled_at: Instant::now() });
        Self { size, documented_rate: rate, queue: Default::default(), bucket }
    }

    /// Takes a token, or says how long it is until there is one.
    fn take(&self) -> Option<Duration> {
        let (mut bucket, now) = (self.bucket.lock(), Instant::now());
        let refill = (now - std::mem::replace(&mut bucket.filled_at, now)).as_secs_f64() * bucket.rate;
        bucket.tokens = self.size.min(bucket.tokens + refill);
        if bucket.tokens < 1.0 {
            return Some(Duration::from_secs_f64((1.0 - bucket.tokens) / bucket.rate));
        }
        bucket.tokens -= 1.0;
        None
    }
}

impl Turn {
    pub fn end(self, was_throttled: bool) {
        let (mut bucket, usual) = (self.lane.bucket.lock(), self.lane.documented_rate);
        // The calls of one burst are throttled together, which says nothing about the rate.
        let factor = match (self.waited, was_throttled) {
            (true, true) => SLOWER,
            (_, false) if self.waited || bucket.rate < usual => FASTER,
            _ => 1.0,
        };
        bucket.rate = (bucket.rate * factor).clamp(usual / RANGE, usual * RANGE);
        if was_throttled {
            (bucket.tokens, bucket.filled_at) = (0.0, Instant::now());
        }
    }
}
