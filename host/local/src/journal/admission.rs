//! Which decisions are worth their bytes. It is settled without looking at any machine, so that a
//! decision that is dropped costs the same whatever the size of the fleet.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::mem::discriminant;
use std::time::Duration;

use reeve_model::policy::{Answer, Decision, Judgement, Question, Verdict};

/// Rough sizes in JSON, of a decision without machines and of each machine.
const BASE_SIZE: usize = 1024;
const MACHINE_SIZE: usize = 200;
/// How many policies' last answers are remembered.
const MAX_REMEMBERED: usize = 16 * 1024;

/// Answers that repeat the last one. They must not crowd the others out of the journal.
const REPEATS: TokenBucket = TokenBucket::new(2 * 1024 * 1024, 4 * 1024);
const OTHERS: TokenBucket = TokenBucket::new(16 * 1024 * 1024, 512 * 1024);

/// A budget of bytes that refills with time.
struct TokenBucket {
    burst: f64,
    per_second: f64,
    spent: f64,
    at: Duration,
}

impl TokenBucket {
    const fn new(burst: u32, per_second: u32) -> Self {
        Self { burst: burst as f64, per_second: per_second as f64, spent: 0.0, at: Duration::ZERO }
    }

    fn take(&mut self, size: usize, now: Duration) -> bool {
        self.spent = (self.spent - now.saturating_sub(self.at).as_secs_f64() * self.per_second).max(0.0);
        self.at = now;
        // Large decisions may use only half, so that a huge group leaves room for the small ones.
        let ceiling = if size > 64 * BASE_SIZE { self.burst / 2.0 } else { self.burst };
        let fits = self.spent + size as f64 <= ceiling;
        if fits {
            self.spent += size as f64;
        }
        fits
    }
}

pub struct Admission {
    hasher: RandomState,
    /// Digests of the last recorded answer, by the digest of who was asked what.
    last: HashMap<u64, u64>,
    repeats: TokenBucket,
    others: TokenBucket,
}

impl Default for Admission {
    fn default() -> Self {
        Self { hasher: RandomState::new(), last: HashMap::new(), repeats: REPEATS, others: OTHERS }
    }
}

impl Admission {
    pub fn admit(&mut self, decision: &Decision, size: usize, now: Duration) -> bool {
        let call = &decision.call;
        let asked = self.hasher.hash_one((&call.group.name, &decision.policy, discriminant(&call.question)));
        let answer = self.no_op_digest(decision);
        let repeats = answer.is_some() && answer == self.last.get(&asked).copied();
        if !(if repeats { &mut self.repeats } else { &mut self.others }).take(size, now) {
            return false;
        }
        if self.last.len() >= MAX_REMEMBERED {
            self.last.clear();
        }
        match answer {
            Some(answer) => self.last.insert(asked, answer),
            None => self.last.remove(&asked),
        };
        true
    }

    /// A digest of an answer that changes nothing. Messages are left out, as many count time.
    fn no_op_digest(&self, decision: &Decision) -> Option<u64> {
        fn no_op_verdict<P>(verdict: &Verdict<P>) -> Option<&'static str> {
            match verdict {
                Verdict::Keep => Some("keep"),
                Verdict::Pending => Some("pending"),
                Verdict::Amend(_) => None,
            }
        }
        let word = match decision.called.result.as_ref().map(|reply| &reply.answer) {
            Ok(Answer::Order(verdict)) => no_op_verdict(verdict)?,
            Ok(Answer::Expire(verdict)) => no_op_verdict(verdict)?,
            Ok(Answer::Scale(verdict)) => no_op_verdict(verdict)?,
            Ok(Answer::Judge(Judgement::Hold)) => "hold",
            Ok(Answer::Assess(_) | Answer::Handle(_) | Answer::Judge(_)) => return None,
            Err(failure) => failure.kind.as_str(),
        };
        Some(self.hasher.hash_one((word, &decision.digest)))
    }
}

pub fn estimate_size(decision: &Decision) -> usize {
    let machines = match &decision.call.question {
        Question::Assess { .. }
        | Question::Handle { .. }
        | Question::Lifecycle { .. }
        | Question::Judge { .. } => 1,
        Question::Order { fleet, .. } | Question::Expire { fleet, .. } | Question::Scale { fleet, .. } => {
            fleet.machines.len() + fleet.swarm.as_ref().map_or(0, |swarm| swarm.pending.len())
        }
    };
    BASE_SIZE + machines * MACHINE_SIZE + decision.called.log.len()
}
