//! A provider's replies. Keys that are not known here are ignored.

use reeve_model::Labels;
use reeve_model::ids::BackendId;
use reeve_model::ports::backend::{Fingerprint, Instance, InstanceState, Marks, Provenance};
use reeve_model::time::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const MAX_ID_LENGTH: usize = 256;
/// That of a host name.
const MAX_ADDRESS_LENGTH: usize = 253;

#[derive(Deserialize)]
pub struct Created {
    pub id: Id,
}

#[derive(Deserialize)]
pub struct Listing {
    pub machines: Vec<Listed>,
    /// In milliseconds.
    pub poll_interval: Option<u64>,
}

#[derive(Deserialize)]
pub struct Listed {
    pub id: Id,
    labels: Labels,
    state: State,
    ip: Option<Address>,
    port: Option<u16>,
    /// The `machine` that `create` got, kept where a copy does not inherit it.
    created_for: Option<String>,
    launched_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Starting,
    Running,
    Stopped,
}

/// Text, or a whole number.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Id(pub BackendId);

impl TryFrom<Value> for Id {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = value.as_str().map(str::to_owned).or(value.as_u64().map(|number| number.to_string()));
        let is_id =
            |text: &String| (1..=MAX_ID_LENGTH).contains(&text.len()) && !text.contains(char::is_control);
        let expected = || format!("expected an id: one line of 1 to {MAX_ID_LENGTH} bytes");
        text.filter(is_id).map(|text| Self(text.into())).ok_or_else(expected)
    }
}

/// It goes into URLs and commands, so it can hold nothing that means something there.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Address(String);

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || ".:-_".contains(c));
        match is_plain && !text.starts_with('-') && text.len() <= MAX_ADDRESS_LENGTH {
            true => Ok(Self(text)),
            false => Err("expected an address or a host name"),
        }
    }
}

impl Listed {
    /// The machine that its labels name.
    pub fn machine(&self) -> Option<&str> {
        self.labels.get(Marks::MACHINE).map(String::as_str)
    }

    /// Whether the provider says that it was not created for the machine in its labels.
    pub fn is_copy(&self) -> bool {
        self.created_for.as_deref().is_some_and(|machine| Some(machine) != self.machine())
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let digest = |value: Value| {
            let digest = Sha256::digest(value.to_string());
            u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]).max(1)
        };
        let launch = self.launched_at.map_or(0, |at| digest(json!([at, self.machine()])));
        Fingerprint { launch, labels: digest(json!(self.labels)) }
    }

    /// One whose launch time is not given counts as launched `now`.
    pub fn to_instance(&self, now: Timestamp) -> Instance {
        let is_proven = self.created_for.is_some() && !self.is_copy();
        Instance {
            backend_id: Some(self.id.0.clone()),
            marks: Marks::from_labels(|key| self.labels.get(key).map(String::as_str)),
            provenance: if is_proven { Provenance::LaunchToken } else { Provenance::Unproven },
            state: match self.state {
                State::Starting => InstanceState::Starting,
                State::Running => InstanceState::Running,
                State::Stopped => InstanceState::Stopped,
            },
            launched_at: self.launched_at.unwrap_or(now),
            ip: self.ip.as_ref().filter(|ip| !ip.0.is_empty()).map(|ip| ip.0.as_str().into()),
            port: self.port,
            fingerprint: self.fingerprint(),
            ..Instance::default()
        }
    }
}
