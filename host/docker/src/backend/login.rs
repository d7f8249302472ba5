//! The logins that `docker login` and credential helpers keep. The engine itself has none.

use std::time::Duration;

use bollard::auth::DockerCredentials;
use docker_credential::{CredentialRetrievalError as Error, DockerCredential};

use crate::engine::config_folder;

/// The name under which `docker login` files Docker Hub.
const HUB: &str = "https://index.docker.io/v1/";

/// A helper may ask a cloud for a token, or wait for a person.
const HELPER_TIMEOUT: Duration = Duration::from_secs(15);

/// The login for an image's registry if there is one, or why it cannot be read.
pub type Login = Result<Option<DockerCredentials>, String>;

pub async fn find(image: &str) -> Login {
    let Ok(config) = tokio::fs::read(config_folder().join("config.json")).await else { return Ok(None) };
    let image = image.to_owned();
    let read = tokio::task::spawn_blocking(move || read(&image, &config));
    let answer = tokio::time::timeout(HELPER_TIMEOUT, read).await.ok().and_then(Result::ok);
    answer.unwrap_or_else(|| Err("the credential helper does not answer".into()))
}

fn read(image: &str, config: &[u8]) -> Login {
    let registry = match image.split_once('/') {
        Some(("docker.io" | "index.docker.io", _)) => HUB,
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => host,
        _ => HUB,
    };
    let config =
        reeve_model::input::decode(config).map_err(|why| format!("config.json cannot be read: {why}"))?;
    let server =
        DockerCredentials { serveraddress: Some(registry.to_owned()), ..DockerCredentials::default() };
    let lookup = |name: &str| docker_credential::get_credential_from_reader(config.as_bytes(), name);
    // A registry may also be filed under its URL, and Docker Hub under its bare name.
    let bare = registry.trim_start_matches("https://").trim_end_matches("/v1/");
    let found = match lookup(registry) {
        Err(Error::NoCredentialConfigured) => lookup(bare),
        found => found,
    };
    match found {
        Ok(DockerCredential::IdentityToken(token)) => {
            Ok(Some(DockerCredentials { identitytoken: Some(token), ..server }))
        }
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            Ok(Some(DockerCredentials { username: Some(user), password: Some(password), ..server }))
        }
        Err(Error::NoCredentialConfigured) => Ok(None),
        // Its standard output is where a password would be.
        Err(Error::HelperFailure { helper, stderr, .. }) => {
            Err(format!("{helper} has none for {registry}: {:.500}", stderr.trim()))
        }
        Err(Error::HelperCommunicationError) => {
            Err("the credential helper of config.json cannot be run".into())
        }
        Err(error) => Err(format!("the one for {registry} in config.json cannot be read: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;

    use super::*;

    #[test]
    fn a_login_goes_only_to_its_own_registry() {
        let login = |user: &str| serde_json::json!({"auth": BASE64_STANDARD.encode(format!("{user}:a:b"))});
        let auths = serde_json::json!({HUB: login("hub"), "images.example": login("own"), "https://url.example": login("url")});
        let config = serde_json::json!({"auths": auths}).to_string();
        let user = |image| read(image, config.as_bytes()).unwrap().and_then(|login| login.username);
        assert_eq!(user("team/web:1").as_deref(), Some("hub"));
        assert_eq!(user("images.example/web").as_deref(), Some("own"));
        assert_eq!(user("url.example/web").as_deref(), Some("url"));
        assert_eq!(user("images.example.net/web"), None);
    }
}
