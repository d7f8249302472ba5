//! Posting one notice.

use std::time::Duration;

use reeve_model::effect::Grants;
use reeve_model::notify::{Notice, Receiver};
use reeve_model::placeholders::{Values, names_in, secret_name};
use reeve_model::ports::local::EffectContext;
use serde_json::json;

use super::term::Term;
use crate::plan::Delivery;

const TIMEOUT: Duration = Duration::from_secs(15);
const GONE: u16 = 410;

pub async fn deliver(term: &Term, to: &Receiver, notice: &Notice) -> Delivery {
    match post(term, to, notice).await {
        Ok(200..300) => Delivery::Taken,
        Ok(GONE) => Delivery::Unwanted,
        Ok(status) => Delivery::Failed(format!("it answered {status}")),
        Err(mut error) => {
            term.host.secrets.hide(&mut error);
            Delivery::Failed(error)
        }
    }
}

async fn post(term: &Term, to: &Receiver, notice: &Notice) -> Result<u16, String> {
    let values = term.fill_in(Values::default(), &json!([to.url, to.signing_key])).await?;
    let key =
        to.signing_key.as_ref().map(|key| values.render(key)).transpose().map_err(|it| it.to_string())?;
    let request = notice.request(&term.host.settings.cluster, to, key.as_deref(), term.tasks.now().wall)?;
    let secrets = names_in(&to.url).filter_map(secret_name).map(str::to_owned).collect();
    let context = EffectContext {
        key: notice.id.clone(),
        epoch: term.leader.epoch,
        timeout: TIMEOUT,
        values,
        grants: Grants { http: vec![to.url.clone()], secrets, ..Grants::default() },
        base_dir: term.host.settings.working_dir.clone(),
        ends_with_host: true,
    };
    Ok(term.act(2 * TIMEOUT, term.ports.effects.http(&request, &context)).await??.status)
}
