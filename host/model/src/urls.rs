//! URLs that may still hold placeholders, and so cannot be parsed yet.

use url::{Host, Url};

use crate::placeholders::{self, Values};

/// `SCHEME://USER@ADDRESS` and the rest, as they are written.
#[derive(Default)]
pub struct UrlParts<'a> {
    pub scheme: &'a str,
    /// With the password, if there is one.
    pub user: &'a str,
    /// The host and port.
    pub address: &'a str,
    pub rest: &'a str,
}

impl<'a> UrlParts<'a> {
    pub fn of(url: &'a str) -> Option<Self> {
        let (scheme, after) = url.split_once("://")?;
        let (authority, rest) = after.split_at(after.find(['/', '\\', '?', '#']).unwrap_or(after.len()));
        let (user, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        Some(Self { scheme, user, address, rest })
    }
}

/// The scheme, host and port.
pub fn origin_of(url: &str, values: &Values) -> Result<Url, String> {
    let invalid = || format!("{url:?} is not an http or https URL");
    let UrlParts { scheme, address, .. } = UrlParts::of(url).ok_or_else(invalid)?;
    if placeholders::names_in(address).any(|name| placeholders::secret_name(name).is_some()) {
        return Err(format!("{url:?} takes its host from a secret, which a grant cannot cover"));
    }
    let address = values.render_url(address).map_err(|error| error.to_string())?;
    let origin = Url::parse(&format!("{scheme}://{address}")).ok();
    origin.filter(|origin| matches!(origin.scheme(), "http" | "https")).ok_or_else(invalid)
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}

/// Whether it leads to the machine that `values` describe.
pub fn is_own_machine(url: &Url, values: &Values) -> bool {
    url.host_str().is_some_and(|host| values.get("ip") == Some(host))
}
