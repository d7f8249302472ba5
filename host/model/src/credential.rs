//! Keeps the credentials of effects, signals and health checks from crossing a network in the clear.

use std::net::Ipv4Addr;

use serde_json::Value;
use url::{Host, Url};

use crate::Labels;
use crate::placeholders::{self, Values};
use crate::urls::{self, UrlParts};

/// A credential in a request. This holds what to call it in a message, and never its value.
pub struct Credential(String);

impl Credential {
    /// The first in a request whose placeholders are not filled in yet. A secret that stands for
    /// the host or port says where the request goes, and is no credential.
    pub fn find(url: &str, headers: &Labels, body: &Value) -> Option<Self> {
        let UrlParts { user, rest, .. } = UrlParts::of(url).unwrap_or_default();
        let texts = [user, rest].into_iter().chain(headers.values().map(String::as_str));
        let mut names = texts.flat_map(placeholders::names_in).chain(placeholders::names_in_json(body));
        let has_header = headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
        Some(Self(match names.find(|name| placeholders::is_secret(name)) {
            Some(name) => format!("{{{{reeve.{name}}}}}"),
            None if !user.is_empty() => "the login in the URL".into(),
            None if has_header => "the Authorization header".into(),
            None => return None,
        }))
    }

    /// Plain HTTP may carry it to loopback, and to the machine's own address on a private network.
    /// That address is known only after the launch, so no certificate could name it.
    pub fn check_destination(&self, url: &Url, values: &Values) -> Result<(), String> {
        let on_private_network = matches!(url.host(), Some(Host::Ipv4(address)) if is_private(address));
        let is_near = urls::is_loopback(url) || (on_private_network && urls::is_own_machine(url, values));
        if url.scheme() == "https" || is_near {
            return Ok(());
        }
        let (what, origin) = (&self.0, url.origin().ascii_serialization());
        Err(format!("{what} would travel to {origin} in the clear: use an https URL, or one on loopback"))
    }
}

/// Refuses a request that would expose a credential, if `values` suffice to tell where it goes.
pub fn check(url: &str, headers: &Labels, body: &Value, values: &Values) -> Result<(), String> {
    match (Credential::find(url, headers, body), urls::origin_of(url, values)) {
        (Some(credential), Ok(origin)) => credential.check_destination(&origin, values),
        _ => Ok(()),
    }
}

/// The ranges of RFC 1918, and 100.64.0.0/10, which VPCs use too.
fn is_private(address: Ipv4Addr) -> bool {
    address.is_private() || matches!(address.octets(), [100, 64..128, ..])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const KEY: &str = "{{reeve.secret.key}}";

    #[test]
    fn a_credential_in_any_part_of_a_request_needs_https() {
        for (url, header, body, named) in [
            ("a.example/{{reeve.secret.key}}", ("X", ""), json!(null), KEY),
            ("a.example?k={{reeve.swarm_token}}", ("X", ""), json!(null), "swarm_token"),
            ("me:{{reeve.secret.key}}@a.example", ("X", ""), json!(null), KEY),
            ("me:hunter2@a.example", ("X", ""), json!(null), "login"),
            ("a.example", ("X-Key", KEY), json!(null), KEY),
            ("a.example", ("AUTHORIZATION", "Bearer hunter2"), json!(null), "Authorization"),
            ("a.example", ("X", ""), json!({"a": [KEY]}), KEY),
        ] {
            let headers = [(header.0.to_owned(), header.1.to_owned())].into();
            let over =
                |scheme: &str| check(&format!("{scheme}://{url}"), &headers, &body, &Values::default());
            let refusal = over("HTTP").unwrap_err();
            assert!(refusal.contains(named) && !refusal.contains("hunter2"), "{refusal}");
            assert_eq!(over("https"), Ok(()));
        }
        assert!(
            Credential::find("http://{{reeve.secret.host}}/{{reeve.group}}", &Labels::new(), &json!(""))
                .is_none()
        );
    }

    #[test]
    fn plain_http_carries_one_only_to_loopback_or_to_the_machines_own_private_address() {
        for (host, ip, is_allowed) in [
            ("127.0.0.2", "10.0.0.1", true),
            ("[::1]", "10.0.0.1", true),
            ("LOCALHOST", "10.0.0.1", true),
            ("{{reeve.ip}}", "10.0.0.1", true),
            ("{{reeve.ip}}", "100.64.0.1", true),
            ("{{reeve.ip}}", "192.0.2.1", false),
            ("{{reeve.ip}}", "engine.example", false),
            ("10.0.0.2", "10.0.0.1", false),
            ("localhost.example", "10.0.0.1", false),
            ("127.0.0.1.example", "10.0.0.1", false),
        ] {
            let mut values = Values::default();
            values.set("ip", ip);
            let checked = check(&format!("http://{host}:80/"), &Labels::new(), &json!(KEY), &values);
            assert_eq!(checked.is_ok(), is_allowed, "{host} for {ip}");
        }
    }
}
