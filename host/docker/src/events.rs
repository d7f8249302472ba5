//! An engine's events, across broken connections and restarts.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use bollard::models::EventMessage;
use bollard::query_parameters::EventsOptions;
use futures::future::Either;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};

use crate::engine::{Engine, Failure};

const RECONNECT_DELAY: Duration = Duration::from_secs(1);

pub(crate) enum StreamItem {
    /// Events before this may have been missed, and those after it will not be.
    Connected,
    Event(EventMessage),
}

/// The events that pass `filters`. The stream never ends.
pub(crate) fn follow(
    engine: &Engine,
    filters: Option<HashMap<String, Vec<String>>>,
) -> BoxStream<'static, StreamItem> {
    let engine = engine.clone();
    let delays = stream::iter([Duration::ZERO]).chain(stream::repeat(RECONNECT_DELAY));
    let connections = delays.then(move |delay| {
        let (engine, filters) = (engine.clone(), filters.clone());
        async move {
            tokio::time::sleep(delay).await;
            subscribe(&engine, filters).await.unwrap_or_else(|failure| {
                tracing::debug!("{failure}");
                stream::empty().boxed()
            })
        }
    });
    connections.flatten().boxed()
}

async fn subscribe(
    engine: &Engine,
    filters: Option<HashMap<String, Vec<String>>>,
) -> Result<BoxStream<'static, StreamItem>, Failure> {
    // bollard does not tell when a subscription has begun. Asking for all since the engine's
    // present time covers the moment between `Connected` and then.
    let now = engine.info().await?.system_time.and_then(|time| time.parse::<jiff::Timestamp>().ok());
    let since = now.map(|now| format!("{}.{:09}", now.as_second(), now.subsec_nanosecond()));
    let events =
        engine.client("follow events").await?.events(Some(EventsOptions { since, until: None, filters }));
    let events = events.scan((), |(), event| future::ready(event.ok().map(StreamItem::Event)));
    let mut events = Box::pin(events.fuse().peekable());
    // The stream connects only when polled. Left until the reader comes back, that might be after
    // a restart of the engine, which would then go unnoticed.
    let round_trip = pin!(engine.call("follow events", async |docker| docker.ping().await));
    if let Either::Right((answer, _)) = future::select(events.as_mut().peek(), round_trip).await {
        answer?;
    }
    Ok(stream::iter([StreamItem::Connected]).chain(events).boxed())
}
