//! Checking and pulling images.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bollard::query_parameters::CreateImageOptions;
use futures::TryStreamExt;
use parking_lot::Mutex;
use reeve_model::ids::ImageId;
use reeve_model::ports::backend::{BackendError, invalid};

use super::login;
use crate::engine::{Engine, Failure, found};

/// How long a pull may go without any progress.
const PULL_STALL_LIMIT: Duration = Duration::from_secs(300);

/// How long a check waits for a registry.
const REGISTRY_TIMEOUT: Duration = Duration::from_secs(10);

/// Refuses an image that the engine lacks and that its registry denies.
pub async fn check(engine: &Engine, image: &str) -> Result<(), BackendError> {
    match id_of(engine, image).await {
        Ok(Some(_)) => return Ok(()),
        Ok(None) => {}
        Err(failure) if failure.status == Some(400) => return Err(invalid("image", failure.cause)),
        Err(failure) => return Err(failure.into()),
    }
    let attempt = format!("find the image {image}");
    let (client, login) = (engine.client(&attempt).await?, login::find(image).await);
    let remote = client.inspect_registry_image(image, login.clone().unwrap_or_default());
    match engine.within(REGISTRY_TIMEOUT, &attempt, remote).await {
        // Podman lacks this call, and says so in the words that are for any unknown path.
        Err(Failure { status: Some(404), cause, .. })
            if matches!(cause.trim(), "Not Found" | "page not found") =>
        {
            Ok(())
        }
        Err(failure @ Failure { status: Some(400..=404), .. }) => Err(invalid(
            "image",
            format!(
                "the image {image} is not on the engine, and cannot be pulled: {}",
                with_login(failure, &login).cause
            ),
        )),
        // A registry that cannot be asked proves nothing. The pull will tell.
        _ => Ok(()),
    }
}

async fn id_of(engine: &Engine, image: &str) -> Result<Option<String>, Failure> {
    let attempt = format!("find the image {image}");
    let inspected = engine.call(&attempt, async |docker| docker.inspect_image(image).await).await;
    Ok(found(inspected)?.and_then(|image| image.id))
}

/// What to create a container from, so that it gets the `pinned` image. That is its name while the
/// name still fits, which is what `docker ps` then shows, and also once the engine has lost it.
pub async fn reference(engine: &Engine, name: &str, pinned: &ImageId) -> Result<String, Failure> {
    let has_moved = id_of(engine, name).await?.is_none_or(|id| id != pinned.as_str());
    let by_id = has_moved && id_of(engine, pinned.as_str()).await?.is_some();
    Ok(if by_id { pinned.as_str() } else { name }.to_owned())
}

/// When an image's last pull ended, and how.
type LastPull = tokio::sync::Mutex<Option<(Instant, Result<(), Failure>)>>;

/// Lets the launches that lack one image share one pull.
#[derive(Default)]
pub struct Pulls(Mutex<HashMap<String, Arc<LastPull>>>);

/// One launch's claim on the pulls of an image. It is taken before the image is found missing.
pub struct Pull {
    last: Arc<LastPull>,
    since: Instant,
}

impl Pulls {
    pub fn join(&self, image: &str) -> Pull {
        let mut pulls = self.0.lock();
        pulls.retain(|_, last| Arc::strong_count(last) > 1);
        Pull { last: pulls.entry(image.to_owned()).or_default().clone(), since: Instant::now() }
    }
}

impl Pull {
    pub async fn finish(self, engine: &Engine, image: &str) -> Result<(), Failure> {
        let mut last = self.last.lock().await;
        if let Some((_, outcome)) = last.as_ref().filter(|(ended, _)| *ended > self.since) {
            return outcome.clone();
        }
        let login = login::find(image).await;
        let outcome = pull(engine, image, &login).await.map_err(|failure| with_login(failure, &login));
        last.insert((Instant::now(), outcome)).1.clone()
    }
}

async fn pull(engine: &Engine, image: &str, login: &login::Login) -> Result<(), Failure> {
    let attempt = format!("pull the image {image}");
    // Without a tag or digest, the engine would pull every tag.
    let is_exact = image.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
    let from_image = Some(if is_exact { image.to_owned() } else { format!("{image}:latest") });
    let options = CreateImageOptions { from_image, ..CreateImageOptions::default() };
    let client = engine.client(&attempt).await?;
    let mut progress = client.create_image(Some(options), None, login.clone().unwrap_or_default());
    while engine.within(PULL_STALL_LIMIT, &attempt, progress.try_next()).await?.is_some() {}
    Ok(())
}

/// A public image needs no login, so one that cannot be read matters only once a call has failed.
fn with_login(mut failure: Failure, login: &login::Login) -> Failure {
    failure.cause.extend(login.as_ref().err().map(|why| format!("; no login was sent, because {why}")));
    failure
}
