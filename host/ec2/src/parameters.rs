//! Reading an image's id from Parameter Store. The one call is signed by hand, because SSM's SDK
//! is larger than the rest of Reeve.

use std::error::Error;
use std::time::SystemTime;

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use reeve_model::ports::backend::{BackendError, invalid};
use reeve_model::root_cause;
use reqwest::StatusCode;
use serde_json::{Value, json};

use crate::api::Api;
use crate::connection::{CALL_TIMEOUT, credentials};

/// What an image's name starts with, if a parameter holds its id.
pub const PREFIX: &str = "resolve:ssm:";

const HEADERS: [(&str, &str); 2] =
    [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", "AmazonSSM.GetParameter")];

pub async fn image_id(api: &Api, name: &str) -> Result<String, BackendError> {
    let failed = |why: &str| format!("could not read the parameter {name} (ssm:GetParameter): {why}");
    let turn = api.pacer.wait("GetParameter").await;
    let (status, reply) =
        get(api, name).await.map_err(|error| BackendError::Unknown(failed(&root_cause(&*error))))?;
    let code = reply["__type"].as_str().unwrap_or_default();
    let is_throttled = code.contains("Throttling");
    turn.end(is_throttled);
    match reply["Parameter"]["Value"].as_str() {
        Some(id) if id.starts_with("ami-") => Ok(id.to_owned()),
        Some(_) => Err(invalid("image", format!("the parameter {name} does not hold the id of an image"))),
        None if code.ends_with("NotFound") => Err(invalid("image", failed(code))),
        None if status.is_client_error() && !is_throttled => Err(BackendError::Refused(failed(code))),
        None => Err(BackendError::Unknown(failed(&format!("{status} {code}")))),
    }
}

async fn get(api: &Api, name: &str) -> Result<(StatusCode, Value), Box<dyn Error + Send + Sync>> {
    let region = api.config.region().map(ToString::to_string).unwrap_or_default();
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    let given = std::env::var("AWS_ENDPOINT_URL_SSM").ok().or(api.config.endpoint_url().map(str::to_owned));
    // Whoever sends EC2's calls elsewhere does not want this one to go to AWS.
    let given = given.or(std::env::var("AWS_ENDPOINT_URL_EC2").ok().filter(|url| !url.contains(domain)));
    let url = given.unwrap_or_else(|| format!("https://ssm.{region}.{domain}/"));
    let (identity, body) = (credentials(api).await?.into(), json!({"Name": name}).to_string());
    let signer = SigningParams::builder().identity(&identity).region(&region).name("ssm");
    let signer = signer.time(SystemTime::now()).settings(SigningSettings::default()).build()?;
    let request =
        SignableRequest::new("POST", &url, HEADERS.into_iter(), SignableBody::Bytes(body.as_bytes()))?;
    let signature = sign(request, &signer.into())?.into_parts().0;

    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is the provider that is built")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(CALL_TIMEOUT);
    let mut request = client.build()?.post(&url).body(body);
    for (name, value) in HEADERS.into_iter().chain(signature.headers()) {
        request = request.header(name, value);
    }
    let reply = request.send().await?;
    Ok((reply.status(), reply.json().await.unwrap_or_default()))
}
