//! `reeve token create` and `revoke`.

use reeve_model::control::{ControlError, Sender};
use reeve_model::event::EventKind;
use reeve_model::token::{NewToken, Token, Tokens};

use super::term::Term;

/// As JSON. They are part of the cluster's record, and this is room for some 700.
const MAX_TOKENS_SIZE: usize = 128 * 1024;

pub async fn create(term: &Term, sender: Sender, new: NewToken) -> Result<String, ControlError> {
    new.check().map_err(|message| ControlError::Invalid { key: None, message })?;
    let (NewToken { name, role, groups, lifetime, hash }, now) = (new, term.tasks.now().wall);
    let message = format!("token {name} is created, with the role {role}");
    let token = Token { name, role, groups, created_at: now, expires_at: lifetime.map(|span| now + span) };
    change(term, sender, message, |tokens| {
        let name = token.name.clone();
        if tokens.values().any(|it| it.name == name) {
            return Err(ControlError::Refused(format!(
                "there is a token {name} already: choose another name, or run `reeve token revoke {name}`"
            )));
        }
        if tokens.insert(hash, token).is_some() {
            return Err(ControlError::Refused("another token has this secret".into()));
        }
        match serde_json::json!(tokens).to_string().len() > MAX_TOKENS_SIZE {
            true => Err(ControlError::Refused(format!(
                "all tokens together may take {} KiB: revoke some that are not in use",
                MAX_TOKENS_SIZE / 1024
            ))),
            false => Ok(()),
        }
    })
    .await
}

pub async fn revoke(term: &Term, sender: Sender, name: &str) -> Result<String, ControlError> {
    change(term, sender, format!("token {name} is revoked"), |tokens| {
        let hash = tokens.iter().find(|(_, token)| token.name == name).map(|(hash, _)| hash.clone());
        let absent = || ControlError::NotFound(format!("there is no token {name}: see `reeve token list`"));
        hash.and_then(|hash| tokens.remove(&hash)).map(drop).ok_or_else(absent)
    })
    .await
}

async fn change(
    term: &Term,
    sender: Sender,
    message: String,
    change: impl FnOnce(&mut Tokens) -> Result<(), ControlError>,
) -> Result<String, ControlError> {
    let edit = term.edit_cluster_once(sender, EventKind::Operator, &message, |cluster| {
        let mut tokens = cluster.tokens.clone();
        change(&mut tokens).map(|()| cluster.tokens = tokens)
    });
    edit.await?.map(|()| message)
}
