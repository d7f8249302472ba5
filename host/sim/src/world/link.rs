//! The wire between a host and the world.

use std::sync::Arc;
use std::time::Duration;

use futures::channel::oneshot;
use parking_lot::Mutex;

use super::{Call, Fault, Span, World, millis};
use crate::executor::Host;

/// How long a host that is cut off waits for its coordinator before the call fails.
const CUT_OFF_TIMEOUT: Duration = Duration::from_secs(10);

/// From less than a stalled commit to more than a call's timeout.
const SLOW_STORE: Span = millis(500, 11_000);

#[derive(Clone)]
pub(crate) struct Link {
    pub world: Arc<Mutex<World>>,
    pub host: Host,
}

impl Link {
    /// Sends a request. From then on it belongs to the world, and lands whatever becomes of the
    /// caller. `unknown_outcome` makes the port's error for a lost reply, and `land` is shown the
    /// fault in case it is one that only this call can act out.
    pub async fn call<T: Send + 'static, E: Send + 'static>(
        &self,
        call: Call,
        unknown_outcome: fn(String) -> E,
        land: impl FnOnce(&mut World, Option<Fault>) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let (reply, replied) = oneshot::channel();
        self.world.lock().send(self.host, call, reply, land);
        // A reply is lost by dropping its sender.
        replied.await.unwrap_or_else(|_| Err(unknown_outcome(format!("the {call:?} call got no reply"))))
    }
}

impl World {
    fn send<T: Send + 'static>(
        &mut self,
        host: Host,
        call: Call,
        reply: oneshot::Sender<T>,
        land: impl FnOnce(&mut World, Option<Fault>) -> T + Send + 'static,
    ) {
        *self.calls.entry(call).or_default() += 1;
        self.trace.absorb((self.now, host.0, call));
        self.judge_call(host, call);
        if self.hosts[host.0].cut_off_until > self.now && Call::COORDINATOR.contains(&call) {
            return self.after(CUT_OFF_TIMEOUT, |_| drop(reply));
        }
        let fault = self.faults.draw(call, &mut self.random);
        if let Some(fault) = fault {
            self.note(format_args!("fault: {host}'s {call:?} meets {fault:?}"));
        }
        let (mut there, mut back) = (self.draw(self.latency.clone()), self.draw(self.latency.clone()));
        if self.store.slow_until > self.now && matches!(call, Call::ReadStore | Call::WriteStore) {
            there += self.draw(SLOW_STORE);
        }
        match fault {
            Some(Fault::LostRequest) => return self.after(there + back, |_| drop(reply)),
            Some(Fault::LateEffect(delay)) => {
                self.after(there + back, |_| drop(reply));
                return self.after(delay, move |world| drop(land(world, fault)));
            }
            Some(Fault::SlowRequest(delay)) => there += delay,
            Some(Fault::SlowReply(delay)) => back += delay,
            _ => {}
        }
        self.after(there, move |world| {
            let result = land(world, fault);
            match fault {
                Some(Fault::Crash) => world.crash(host),
                Some(Fault::Freeze(span)) => world.freeze(host, span),
                _ => {}
            }
            world.after(back, move |_| {
                if fault != Some(Fault::LostReply) {
                    let _ = reply.send(result);
                }
            });
        });
    }
}
