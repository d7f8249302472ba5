//! Naming the account and region in which a client looks.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::Filter;
use reeve_model::ids::Location;
use reeve_model::ports::backend::BackendError;

use crate::api::Api;

/// Refusals that will be the same next time, unlike an expired key or an outage.
const NOT_ALLOWED: [&str; 3] = ["UnauthorizedOperation", "InvalidAction", "UnsupportedOperation"];

/// Each VPC has a default security group, which names its owner. Asking STS would need a route to a
/// second service, and would go past an endpoint that is set only for EC2.
pub async fn location(api: &Api) -> Result<Location, BackendError> {
    let defaults = Filter::builder().name("group-name").values("default").build();
    let request = api.client.describe_security_groups().filters(defaults);
    let groups =
        match api.call("DescribeSecurityGroups", "find the AWS account", || request.clone().send()).await {
            Err(failure) if NOT_ALLOWED.contains(&failure.code.as_str()) => Vec::new(),
            answer => answer?.security_groups.unwrap_or_default(),
        };
    let owners: BTreeSet<_> = groups.into_iter().filter_map(|group| group.owner_id).collect();
    let region = api.config.region().map(ToString::to_string).unwrap_or_default();
    let account = match owners.is_empty() {
        true => "an AWS account that shows no default security group".to_owned(),
        false => format!("the AWS account {}", Vec::from_iter(owners).join(" and ")),
    };
    Ok(format!("{account} in {region}").into())
}
