//! moto, an emulator of EC2, and a proxy that makes it as troublesome as the real thing.

mod documented;
mod faults;
mod proxy;
mod server;
mod xml;

pub use faults::{Fault, Faults};
pub use proxy::Proxy;
pub use server::{Instance, Moto};
pub use xml::Element;

/// What to pass to [`crate::require`] before starting moto.
pub const NEEDS: &[&str] = &["moto_server"];

pub const REGION: &str = "us-east-1";

/// Serves as both the access key and its secret.
pub const KEY: &str = "testing";

/// The parameters of a call.
type Query = std::collections::BTreeMap<String, String>;

/// The variables that keep an AWS client to `endpoint`, and away from any real account.
pub fn environment(endpoint: &str) -> [(&'static str, String); 7] {
    [
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_REGION", REGION),
        ("AWS_ACCESS_KEY_ID", KEY),
        ("AWS_SECRET_ACCESS_KEY", KEY),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ]
    .map(|(name, value)| (name, value.to_owned()))
}
