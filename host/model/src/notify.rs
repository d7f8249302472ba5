//! Notices: what a group tells a chat or another program, and the request that carries one.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::Sha256;

use crate::effect::Http;
use crate::event::EventKind;
use crate::ids::{ClusterName, GroupName, MachineId, Revision};
use crate::time::Timestamp;
use crate::{Labels, is_default, words};

pub const DEFAULT_KINDS: [EventKind; 3] = [EventKind::Halted, EventKind::Undone, EventKind::Completed];

words! {
    /// The shape of a notice's body.
    #[derive(Default)]
    NoticeFormat {
        #[default]
        Json = "json",
        Slack = "slack",
    }
}

/// A `[notify.NAME]` table, with its placeholders still in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receiver {
    pub url: String,
    pub format: NoticeFormat,
    pub events: BTreeSet<EventKind>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub signing_key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// The same in each attempt, by any leader.
    pub id: String,
    pub at: Timestamp,
    pub kind: EventKind,
    pub group: GroupName,
    pub revision: Revision,
    pub machine: Option<MachineId>,
    pub by: Option<String>,
    pub message: String,
    /// The commands that lead on from here.
    pub next: Vec<String>,
}

impl Notice {
    /// `key` is the receiver's signing key, filled in. The URL still has its placeholders.
    pub fn request(
        &self,
        cluster: &ClusterName,
        to: &Receiver,
        key: Option<&str>,
        now: Timestamp,
    ) -> Result<Http, String> {
        let mut body = match to.format {
            NoticeFormat::Json => json!(self),
            NoticeFormat::Slack => json!({"text": self.for_slack(cluster), "mrkdwn": false}),
        };
        if to.format == NoticeFormat::Json {
            body["cluster"] = cluster.as_str().into();
        }
        // Two braces occur only inside a string, where the escape keeps a message from naming a secret.
        let body = body.to_string().replace("{{", "{\\u007b");
        let timestamp = (now.0 / 1000).to_string();
        let signature = key.map(|key| sign(key, &format!("{}.{timestamp}.{body}", self.id))).transpose()?;
        let headers = [
            ("content-type", Some("application/json".into())),
            ("webhook-id", Some(self.id.clone())),
            ("webhook-timestamp", Some(timestamp)),
            ("webhook-signature", signature),
        ];
        let headers: Labels = headers.into_iter().filter_map(|(name, it)| Some((name.into(), it?))).collect();
        Ok(Http { url: to.url.clone(), headers, body: Some(body), ..Http::default() })
    }

    fn for_slack(&self, cluster: &ClusterName) -> String {
        let by = self.by.as_ref().map(|name| format!(" by {name}")).unwrap_or_default();
        let mut text =
            format!("Group {} of cluster {cluster}: {}{by}: {}", self.group, self.kind, self.message);
        if !self.next.is_empty() {
            text += &format!("\nNext: {}", self.next.join(", or "));
        }
        // These three would start a mention or a link.
        text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
    }
}

/// As Standard Webhooks signs. A key that starts with `whsec_` is base64, and any other is its own bytes.
fn sign(key: &str, content: &str) -> Result<String, String> {
    let key = match key.trim().strip_prefix("whsec_") {
        Some(encoded) => {
            BASE64_STANDARD.decode(encoded).map_err(|_| "after whsec_, the key is not base64")?
        }
        None => key.into(),
    };
    let mac = Hmac::<Sha256>::new_from_slice(&key).map_err(|error| error.to_string())?;
    Ok(format!("v1,{}", BASE64_STANDARD.encode(mac.chain_update(content).finalize().into_bytes())))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::placeholders;

    fn body(format: NoticeFormat, message: &str) -> String {
        let notice = Notice {
            id: "n1".into(),
            at: Timestamp(0),
            kind: EventKind::Halted,
            group: "web".into(),
            revision: "r".into(),
            machine: None,
            by: None,
            message: message.into(),
            next: vec!["reeve rollout retry web".into()],
        };
        let to = Receiver { url: String::new(), format, events: BTreeSet::new(), signing_key: None };
        notice.request(&"prod".into(), &to, None, Timestamp(0)).unwrap().body.unwrap()
    }

    #[test]
    fn a_message_stays_text() {
        let message = "{{{reeve.secret.a}} {{{{reeve.x}} \"<!channel> &";
        let sent = body(NoticeFormat::Json, message);
        assert_eq!((placeholders::names_in(&sent).count(), placeholders::check(&sent)), (0, Ok(())));
        assert_eq!(serde_json::from_str::<Value>(&sent).unwrap()["message"], message);
        assert_eq!(
            serde_json::from_str::<Value>(&body(NoticeFormat::Slack, "<!channel> &")).unwrap()["text"],
            "Group web of cluster prod: halted: &lt;!channel&gt; &amp;\nNext: reeve rollout retry web"
        );
    }

    /// The second case of RFC 4231.
    #[test]
    fn both_spellings_of_a_key_give_its_hmac() {
        let mac = hex::decode("5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843").unwrap();
        for key in ["Jefe", "whsec_SmVmZQ=="] {
            assert_eq!(
                sign(key, "what do ya want for nothing?"),
                Ok(format!("v1,{}", BASE64_STANDARD.encode(&mac)))
            );
        }
        assert!(sign("whsec_?", "").is_err());
    }
}
