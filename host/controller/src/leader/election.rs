//! Winning, keeping and giving up the lease.

use std::sync::Arc;

use parking_lot::Mutex;
use reeve_model::control::{ControlError, Route};
use reeve_model::event::EventKind;
use reeve_model::ids::Epoch;
use reeve_model::ports::coordinator::{Campaign, Leader, Lease, StoreError};
use reeve_model::time::{Moment, format_duration};

use super::context::LeaderContext;
use super::term::Term;
use super::{actor, hosts, policies};
use crate::authority::{Authority, Ending};
use crate::copying;
use crate::host::Host;
use crate::store::{
    CLUSTER_KEY, GROUPS_PREFIX, HAND_OVER_KEY, HandOver, Store, decode_record, encode, read_cluster,
};
use crate::tasks::tick;

/// A leader counts on only this share of its lease, in case clocks run at different rates.
const TRUSTED_SHARE: f64 = 0.9;
/// A lease is renewed this many times in its life, so that a few renewals can fail.
const RENEWALS: u32 = 5;

pub struct Election {
    host: Arc<Host>,
    leader: Mutex<Option<LeaderContext>>,
}

impl Election {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, leader: Mutex::new(None) }
    }

    /// A host that was frozen past its lease answers nothing, even before it has noticed.
    pub fn leader(&self) -> Result<LeaderContext, ControlError> {
        self.leader.lock().clone().filter(|it| it.term.store.authority.holds()).ok_or(ControlError::NotLeader)
    }

    /// Ends the present term, if there is one, and begins the next.
    pub fn set_leader(&self, leader: Option<LeaderContext>) {
        let before = std::mem::replace(&mut *self.leader.lock(), leader);
        before.iter().for_each(|it| it.term.end());
        self.host.clear_route("a leader is being elected");
    }

    /// Follows and leads by turns, until the host stops.
    pub async fn run(self: Arc<Self>) {
        loop {
            let won = tokio::select! {
                biased;
                () = self.host.stopping() => return,
                won = follow(&self.host) => won,
                never = copying::read_store(&self.host) => match never {},
            };
            lead(&self, won).await;
        }
    }
}

async fn begin_term(host: &Arc<Host>, store: Store, leader: Leader) -> Result<LeaderContext, StoreError> {
    let (cluster, groups) = futures::try_join!(store.get(CLUSTER_KEY), store.list(GROUPS_PREFIX))?;
    let message = format!("{} at {} leads, in epoch {}", leader.host, leader.url, leader.epoch);
    let (mut stored, mut message) = (None, message);
    if let Some(record) = cluster {
        let (mut cluster, is_rebuilt) = read_cluster(&record, &groups)?;
        if is_rebuilt {
            cluster.add_policies(host.policies.stored());
            message +=
                "; the store's record cluster is damaged, so the policies in force are taken from this host";
        }
        stored = Some((cluster, record.version));
    }
    let term = Arc::new(Term::new(host.clone(), store, leader, stored));
    term.announce(EventKind::Leader, None, message).await?;
    let follow_policies = policies::follow(term.clone()).await?;
    hosts::read(&term).await;

    // Nothing from here on waits, so a term either runs whole or has started nothing.
    let context = LeaderContext { term: term.clone(), listings: Arc::default(), swarm: Arc::default() };
    for record in groups {
        actor::start(&context, &record.key[GROUPS_PREFIX.len()..].into(), None);
    }
    term.spawn(follow_policies);
    term.spawn(hosts::follow(term.clone()));
    Ok(context)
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
    let (cluster, hand_over, groups) = futures::try_join!(
        coordinator.get(CLUSTER_KEY),
        coordinator.get(HAND_OVER_KEY),
        coordinator.list(GROUPS_PREFIX)
    )?;
    cluster.map(|record| read_cluster(&record, &groups)).transpose()?;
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

async fn lead(election: &Election, (lease, asked): (Lease, Moment)) {
    let host = &election.host;
    let (tasks, coordinator, me) = (&host.tasks, &host.ports.coordinator, host.record());
    let authority =
        Arc::new(Authority::new(lease.epoch, tasks.clone(), asked + lease.ttl.mul_f64(TRUSTED_SHARE)));
    let store =
        Store { coordinator: coordinator.clone(), authority: authority.clone(), tasks: tasks.clone() };
    let leader = Leader { host: me.id, url: me.url, machine: me.machine, epoch: lease.epoch };

    let mut store_error = None;
    let serve = async {
        // A restore ends one term and begins another, under the same lease.
        let error = loop {
            let context = match begin_term(host, store.clone(), leader.clone()).await {
                Ok(context) => context,
                Err(error) => break error,
            };
            election.set_leader(Some(context.clone()));
            let (restore, reply) = context.term.next_restore().await;
            election.set_leader(None);
            let _ = reply.send(restore.write(&store).await);
        };
        store_error = Some(error);
        Ending::Shutdown
    };
    let ending = tokio::select! {
        biased;
        () = renew(host, &authority, lease, asked) => Ending::Lost,
        ending = authority.ended() => ending,
        () = host.stopping() => Ending::Shutdown,
        ending = serve => ending,
    };
    election.set_leader(None);

    let why = match &ending {
        Ending::Lost => "its lease has ended".to_owned(),
        Ending::Shutdown => store_error.as_ref().map_or("it is stopping".to_owned(), StoreError::to_string),
        Ending::StepDown(successor) => {
            let record = encode(&HandOver { epoch: lease.epoch, successor: successor.clone() });
            // Without it any host may take over, which is slower at worst.
            tasks.within(lease.ttl / RENEWALS, store.overwrite(HAND_OVER_KEY, &record, None)).await;
            format!("it hands over to {successor}")
        }
    };
    authority.revoke();
    tracing::info!("this host no longer leads: {why}");
    tasks.within(lease.ttl / 2, coordinator.resign(lease.epoch)).await;
    if let Some(error) = store_error {
        host.set_route(Route::Nowhere(error.to_string()));
        tasks.within(lease.ttl / RENEWALS, host.stopping()).await;
    }
}

/// Renews the lease until it is lost. It counts from when each renewal was sent, so renewals that
/// hang end the term on time.
async fn renew(host: &Host, authority: &Authority, lease: Lease, mut asked: Moment) {
    let (tasks, period) = (&host.tasks, lease.ttl / RENEWALS);
    loop {
        let deadline = authority.deadline();
        host.ports.runtime.sleep_until(deadline.min(asked + period)).await;
        if !authority.holds() {
            return;
        }
        asked = tasks.moment();
        match tasks.until(deadline.min(asked + 2 * period), host.ports.coordinator.renew(lease.epoch)).await {
            Some(Ok(())) if authority.holds() => {
                authority.extend_to(asked + lease.ttl.mul_f64(TRUSTED_SHARE))
            }
            Some(Err(StoreError::Fenced)) => return,
            Some(Err(error)) => tracing::warn!("cannot renew the lease: {error}"),
            Some(Ok(())) | None => {}
        }
    }
}
