//! Making the SDK's client.

use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, ConfigLoader, Region};
use aws_sdk_ec2::Client;
use aws_sdk_ec2::config::{Credentials, ProvideCredentials};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Builder, Connector};
use reeve_model::ports::backend::BackendError;
use tokio::sync::OnceCell;

use crate::api::Api;

/// How long a call may take. The SDK would wait a quarter of an hour.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// An EC2 service and the keys for it, given outright.
#[derive(Clone)]
pub struct Endpoint {
    pub url: String,
    pub region: String,
    pub access_key_id: String,
    pub secret_access_key: String,
    /// How long one call may take.
    pub timeout: Duration,
    /// How long a new instance may be missing from its reads.
    pub visibility_delay: Duration,
}

/// Looks for the region and credentials on first use, because that may ask the instance's metadata.
pub struct Connection {
    endpoint: Option<Endpoint>,
    loaded: OnceCell<Api>,
}

impl Connection {
    pub fn new(endpoint: Option<Endpoint>) -> Self {
        Self { endpoint, loaded: OnceCell::new() }
    }

    pub async fn api(&self) -> Result<&Api, BackendError> {
        // Another host may have made what this one cannot even ask about.
        self.load().await.map_err(BackendError::Unknown)
    }

    /// Refuses if there is no region or there are no credentials.
    pub async fn check(&self) -> Result<&Api, BackendError> {
        let api = self.load().await.map_err(BackendError::Refused)?;
        credentials(api).await.map(|_| api)
    }

    async fn load(&self) -> Result<&Api, String> {
        let load = async || {
            let config = self.loader().load().await;
            config.region().ok_or("found no AWS region: set AWS_REGION for the host")?;
            let once = aws_sdk_ec2::config::Builder::from(&config).retry_config(RetryConfig::disabled());
            Ok(Api { client: Client::from_conf(once.build()), config, pacer: Default::default() })
        };
        self.loaded.get_or_try_init(load).await
    }

    fn loader(&self) -> ConfigLoader {
        // The SDK's default client, but with ring.
        let https = Builder::new().build_with_connector_fn(|settings, components| {
            let mut connector = Connector::builder().tls_provider(Provider::Rustls(CryptoMode::Ring));
            connector.set_connector_settings(settings.cloned());
            connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
            connector.proxy_config(ProxyConfig::from_env()).build()
        });
        let timeout = self.endpoint.as_ref().map_or(CALL_TIMEOUT, |endpoint| endpoint.timeout);
        let loader = aws_config::defaults(BehaviorVersion::latest())
            .http_client(https)
            .retry_config(RetryConfig::standard())
            .timeout_config(TimeoutConfig::builder().operation_timeout(timeout).build());
        let Some(Endpoint { url, region, access_key_id, secret_access_key, .. }) = self.endpoint.clone()
        else {
            return loader;
        };
        let keys = Credentials::new(access_key_id, secret_access_key, None, None, "reeve");
        loader.endpoint_url(url).region(Region::new(region)).credentials_provider(keys)
    }
}

pub async fn credentials(api: &Api) -> Result<Credentials, BackendError> {
    let missing = |why: String| {
        BackendError::Refused(format!(
            "found no AWS credentials ({why}): give the host an instance profile, or set AWS_PROFILE, \
             or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        ))
    };
    let provider = api.config.credentials_provider().ok_or_else(|| missing("there is no provider".into()))?;
    match tokio::time::timeout(CALL_TIMEOUT, provider.provide_credentials()).await {
        Ok(found) => found.map_err(|error| missing(reeve_model::root_cause(&error))),
        Err(_) => Err(BackendError::Unknown("the search for AWS credentials timed out".into())),
    }
}
