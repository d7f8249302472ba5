//! Answers that AWS documents, and that moto does not give.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{Element, Faults};

/// Takes a token from the bucket for launches, unless it is empty.
pub fn take_token(faults: &Faults, full_at: &mut Instant) -> bool {
    let Some((size, rate)) = faults.launch_bucket else { return true };
    let after = Instant::now().max(*full_at) + Duration::from_secs_f64(1.0 / rate);
    let has_token = after <= Instant::now() + Duration::from_secs_f64(size / rate);
    if has_token {
        *full_at = after;
    }
    has_token
}

/// Lays [`Faults::states`] over every instance in a reply.
pub fn with_states(faults: &Faults, mut element: Element) -> Element {
    let Some((state, code)) = faults.states.get(&element.text("instanceId")) else {
        element.children = element.children.into_iter().map(|child| with_states(faults, child)).collect();
        return element;
    };
    element.children.retain(|child| child.name != "instanceState" && child.name != "stateReason");
    let reason = vec![Element::leaf("code", code), Element::leaf("message", code)];
    element.children.push(Element::parent("instanceState", vec![Element::leaf("name", state)]));
    element.children.push(Element::parent("stateReason", reason));
    element
}

fn reply(action: &str, set: &str, items: impl Iterator<Item = String>) -> String {
    let items: Vec<_> = items.map(|item| format!("<item>{item}</item>")).collect();
    format!("<{action}Response><{set}>{}</{set}></{action}Response>", items.concat())
}

pub fn spot_requests(faults: &Faults) -> String {
    let item = |(id, code)| format!("<instanceId>{id}</instanceId><status><code>{code}</code></status>");
    reply("DescribeSpotInstanceRequests", "spotInstanceRequestSet", faults.spot_codes.iter().map(item))
}

pub fn statuses(faults: &Faults) -> String {
    let items = faults.events.iter().map(|(id, [code, description, at])| {
        let event =
            format!("<code>{code}</code><description>{description}</description><notBefore>{at}</notBefore>");
        format!("<instanceId>{id}</instanceId><eventsSet><item>{event}</item></eventsSet>")
    });
    reply("DescribeInstanceStatus", "instanceStatusSet", items)
}

pub fn parameter(faults: &Faults, name: &str) -> (u16, String) {
    match faults.parameters.get(name) {
        Some(value) => (200, json!({"Parameter": {"Name": name, "Value": value}}).to_string()),
        None => (400, json!({"__type": "ParameterNotFound"}).to_string()),
    }
}
