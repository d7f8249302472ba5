//! Checking and pulling images.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use bollard::auth::DockerCredentials;
use bollard::query_parameters::CreateImageOptions;
use futures::TryStreamExt;
use reeve_model::ports::backend::{BackendError, invalid};
use serde::Deserialize;

use crate::engine::{Engine, Failure, config_folder, found};

/// How long a pull may go without any progress.
const PULL_STALL_LIMIT: Duration = Duration::from_secs(300);

/// How long a check waits for a registry.
const REGISTRY_TIMEOUT: Duration = Duration::from_secs(10);

/// The name under which `docker login` files Docker Hub.
const HUB: &str = "index.docker.io";

/// Refuses an image that the engine lacks and that its registry denies.
pub async fn check(engine: &Engine, image: &str) -> Result<(), BackendError> {
    let attempt = format!("find the image {image}");
    match found(engine.call(&attempt, async |docker| docker.inspect_image(image).await).await) {
        Ok(Some(_)) => return Ok(()),
        Ok(None) => {}
        Err(failure) if failure.status == Some(400) => return Err(invalid("image", failure.cause)),
        Err(failure) => return Err(failure.into()),
    }
    let client = engine.client(&attempt).await?;
    let remote = client.inspect_registry_image(image, credentials(image).await);
    match engine.within(REGISTRY_TIMEOUT, &attempt, remote).await {
        Err(Failure { status: Some(400..=404), cause, .. }) => Err(invalid(
            "image",
            format!("the image {image} is not on the engine, and cannot be pulled: {cause}"),
        )),
        // A registry that cannot be asked proves nothing. The pull will tell.
        _ => Ok(()),
    }
}

pub async fn pull(engine: &Engine, image: &str) -> Result<(), Failure> {
    let attempt = format!("pull the image {image}");
    // Without a tag or digest, the engine would pull every tag.
    let is_exact = image.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
    let from_image = Some(if is_exact { image.to_owned() } else { format!("{image}:latest") });
    let options = CreateImageOptions { from_image, ..CreateImageOptions::default() };
    let client = engine.client(&attempt).await?;
    let mut progress = client.create_image(Some(options), None, credentials(image).await);
    while engine.within(PULL_STALL_LIMIT, &attempt, progress.try_next()).await?.is_some() {}
    Ok(())
}

/// What `docker login` stored for the image's registry. The engine itself keeps no credentials.
async fn credentials(image: &str) -> Option<DockerCredentials> {
    login_for(image, &tokio::fs::read_to_string(config_folder().join("config.json")).await.ok()?)
}

fn login_for(image: &str, config: &str) -> Option<DockerCredentials> {
    #[derive(Deserialize)]
    struct Config {
        auths: BTreeMap<String, Login>,
    }
    #[derive(Deserialize)]
    struct Login {
        auth: Option<String>,
        identitytoken: Option<String>,
    }
    let registry = match image.split_once('/') {
        Some((host, _)) if host != "docker.io" && (host.contains(['.', ':']) || host == "localhost") => host,
        _ => HUB,
    };
    let is_registry =
        |url: &str| url.rsplit("://").next().and_then(|rest| rest.split('/').next()) == Some(registry);
    let (server, login) =
        serde_json::from_str::<Config>(config).ok()?.auths.into_iter().find(|(url, _)| is_registry(url))?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(login.auth?).ok()?).ok()?;
    let (username, password) = pair.split_once(':')?;
    Some(DockerCredentials {
        username: Some(username.to_owned()),
        password: Some(password.to_owned()),
        identitytoken: login.identitytoken,
        serveraddress: Some(server),
        ..DockerCredentials::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_only_to_its_own_registry() {
        let login = |user: &str| serde_json::json!({"auth": BASE64_STANDARD.encode(format!("{user}:a:b"))});
        let auths =
            serde_json::json!({format!("https://{HUB}/v1/"): login("hub"), "images.example": login("own")});
        let config = serde_json::json!({"auths": auths}).to_string();
        let user = |image| login_for(image, &config).and_then(|login| login.username);
        assert_eq!(user("team/web:1").as_deref(), Some("hub"));
        assert_eq!(user("images.example/web").as_deref(), Some("own"));
        assert_eq!(user("images.example.net/web"), None);
    }
}
