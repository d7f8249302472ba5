//! Winning, keeping and giving up the lease.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reeve_model::control::Route;
use reeve_model::ids::{Epoch, HostId};
use reeve_model::ports::coordinator::{Campaign, Leader, Lease, StoreError};
use reeve_model::time::{Moment, format_duration};
use tokio::sync::watch;

use crate::host::Host;
use crate::store::{
    CLUSTER_KEY, ClusterRecord, GROUPS_PREFIX, HAND_OVER_KEY, HandOver, Store, decode_record, encode,
};
use crate::tasks::{Tasks, tick};
use crate::term::Term;

/// A leader counts on only this share of its lease, in case clocks run at different rates.
const TRUSTED_SHARE: f64 = 0.9;
/// A lease is renewed this many times in its life, so that a few renewals can fail.
const RENEWALS: u32 = 5;

/// The right to act, for as long as this host's own clock says that the lease lasts.
pub struct Authority {
    pub epoch: Epoch,
    tasks: Tasks,
    deadline: Mutex<Moment>,
    ending: watch::Sender<Option<Ending>>,
}

#[derive(Clone, PartialEq)]
enum Ending {
    Lost,
    StepDown(HostId),
    Shutdown,
}

impl Authority {
    /// Checked before every call that changes anything, and before every retry.
    pub fn holds(&self) -> bool {
        *self.ending.borrow() != Some(Ending::Lost) && self.tasks.moment() < *self.deadline.lock()
    }

    pub fn revoke(&self) {
        self.ending.send_replace(Some(Ending::Lost));
    }

    pub fn step_down(&self, successor: HostId) {
        self.ending.send_modify(|ending| *ending = ending.take().or(Some(Ending::StepDown(successor))));
    }

    async fn ended(&self) -> Ending {
        let ending =
            self.ending.subscribe().wait_for(Option::is_some).await.ok().and_then(|ending| ending.clone());
        ending.unwrap_or(Ending::Lost)
    }
}

/// Follows and leads by turns, until the host stops.
pub async fn run(host: Arc<Host>) {
    loop {
        let won = tokio::select! {
            biased;
            () = host.stopping() => return,
            won = follow(&host) => won,
        };
        lead(&host, won).await;
    }
}

/// Keeps the route up to date until this host wins. Returns the lease and when it was asked for.
async fn follow(host: &Host) -> (Lease, Moment) {
    let mut changes = host.ports.coordinator.lease_changes();
    let ttl = host.settings.lease_ttl;
    let mut reserved = None;
    loop {
        let timed_out = || {
            Err(StoreError::Unavailable(format!(
                "the coordinator gave no answer within {}",
                format_duration(ttl)
            )))
        };
        match host.tasks.within(ttl, try_to_win(host, &mut reserved)).await.unwrap_or_else(timed_out) {
            Ok(Ok(won)) => return won,
            Ok(Err(route)) => host.set_route(route),
            Err(error) => host.set_route(Route::Nowhere(error.to_string())),
        }
        host.tasks.within(ttl / RENEWALS, tick(&mut changes)).await;
    }
}

async fn try_to_win(
    host: &Host,
    reserved: &mut Option<(Epoch, Moment)>,
) -> Result<Result<(Lease, Moment), Route>, StoreError> {
    let (coordinator, me) = (&host.ports.coordinator, host.record());
    if let Some(leader) = coordinator.leader().await?.filter(|leader| leader.host != me.id) {
        return Ok(Err(Route::There(leader)));
    }
    if matches!(host.route(), Route::There(_)) {
        host.set_route(Route::Nowhere("a leader is being elected".into()));
    }
    // A host that cannot read the store must not keep out one that can.
    let (cluster, hand_over, _) = futures::try_join!(
        coordinator.get(CLUSTER_KEY),
        coordinator.get(HAND_OVER_KEY),
        coordinator.list(GROUPS_PREFIX)
    )?;
    cluster.as_ref().map(decode_record::<ClusterRecord>).transpose()?;
    let hand_over = hand_over.and_then(|record| decode_record::<HandOver>(&record).ok());
    if let Some(HandOver { epoch, successor }) = hand_over.filter(|it| it.successor != me.id) {
        let (_, since) = *reserved
            .insert(reserved.filter(|(seen, _)| *seen == epoch).unwrap_or((epoch, host.tasks.moment())));
        if host.tasks.moment().since(since) < host.settings.lease_ttl {
            return Ok(Err(Route::Nowhere(format!("the lead is being handed over to {successor}"))));
        }
    }
    let asked = host.tasks.moment();
    Ok(match coordinator.campaign(&me, host.settings.lease_ttl).await? {
        Campaign::Won(lease) => Ok((lease, asked)),
        Campaign::Held(leader) => Err(Route::There(leader)),
    })
}

async fn lead(host: &Arc<Host>, (lease, asked): (Lease, Moment)) {
    let (tasks, coordinator, me) = (&host.tasks, &host.ports.coordinator, host.record());
    let deadline = Mutex::new(asked + lease.ttl.mul_f64(TRUSTED_SHARE));
    let authority = Arc::new(Authority {
        epoch: lease.epoch,
        tasks: tasks.clone(),
        deadline,
        ending: watch::Sender::new(None),
    });
    let store =
        Store { coordinator: coordinator.clone(), authority: authority.clone(), tasks: tasks.clone() };
    let leader = Leader { host: me.id, url: me.url, machine: me.machine, epoch: lease.epoch };

    let mut unfit = None;
    let govern = async {
        // A restore ends one term and begins another, under the same lease.
        let error = loop {
            let term = match Term::begin(host.clone(), store.clone(), leader.clone()).await {
                Ok(term) => term,
                Err(error) => break error,
            };
            host.set_term(Some(term.clone()));
            let (restore, reply) = term.restoring().await;
            host.set_term(None);
            let _ = reply.send(restore.write(&store).await);
        };
        unfit = Some(error);
        Ending::Shutdown
    };
    let ending = tokio::select! {
        biased;
        () = renew(host, &authority, lease, asked) => Ending::Lost,
        ending = authority.ended() => ending,
        () = host.stopping() => Ending::Shutdown,
        ending = govern => ending,
    };
    host.set_term(None);

    let why = match &ending {
        Ending::Lost => "its lease has ended".to_owned(),
        Ending::Shutdown => unfit.as_ref().map_or("it is stopping".to_owned(), StoreError::to_string),
        Ending::StepDown(successor) => {
            let wish = encode(&HandOver { epoch: lease.epoch, successor: successor.clone() });
            // Without it any host may take over, which is slower at worst.
            tasks.within(lease.ttl / RENEWALS, store.overwrite(HAND_OVER_KEY, &wish, None)).await;
            format!("it hands over to {successor}")
        }
    };
    authority.revoke();
    tracing::info!("this host no longer leads: {why}");
    tasks.within(lease.ttl / 2, coordinator.resign(lease.epoch)).await;
    if let Some(error) = unfit {
        host.set_route(Route::Nowhere(error.to_string()));
        tasks.within(lease.ttl / RENEWALS, host.stopping()).await;
    }
}

/// Renews the lease until it is lost. It counts from when each renewal was sent, so renewals that
/// hang end the term on time.
async fn renew(host: &Host, authority: &Authority, lease: Lease, mut asked: Moment) {
    let (tasks, period) = (&host.tasks, lease.ttl / RENEWALS);
    loop {
        let deadline = *authority.deadline.lock();
        host.ports.runtime.sleep_until(deadline.min(asked + period)).await;
        if !authority.holds() {
            return;
        }
        asked = tasks.moment();
        match tasks.until(deadline.min(asked + 2 * period), host.ports.coordinator.renew(lease.epoch)).await {
            Some(Ok(())) if authority.holds() => {
                *authority.deadline.lock() = asked + lease.ttl.mul_f64(TRUSTED_SHARE)
            }
            Some(Err(StoreError::Fenced)) => return,
            Some(Err(error)) => tracing::warn!("cannot renew the lease: {error}"),
            Some(Ok(())) | None => {}
        }
    }
}

/// Keeps this host listed, with its policies, its node, its locations and any problem that it has.
pub async fn register(host: Arc<Host>) {
    let (coordinator, ttl) = (&host.ports.coordinator, host.settings.lease_ttl);
    let mut changes = futures::StreamExt::boxed(futures::stream::select(
        host.ports.policies.changes(),
        host.record_changed.listen(),
    ));
    loop {
        host.tasks.within(ttl, coordinator.register(&host.record(), 2 * ttl)).await;
        host.tasks.within(Duration::max(ttl / 2, Duration::from_millis(100)), tick(&mut changes)).await;
    }
}
