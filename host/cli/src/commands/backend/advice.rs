//! The likely fix for a call that has failed.

use reeve_model::ports::backend::BackendError;
use reeve_model::spec::BackendKind;

pub fn for_error(kind: BackendKind, call: &str, error: &BackendError) -> String {
    match (kind, error) {
        (_, BackendError::Invalid { key, .. }) => {
            format!("correct `machine{}` in the group file", key.as_ref().map(|key| format!(".{key}")).unwrap_or_default())
        }
        (_, BackendError::NoCapacity(_)) => "try again later, choose another type or place, or raise the quota".into(),
        (BackendKind::Process, _) => "see that this user can run the program, in its directory".into(),
        (BackendKind::Docker, _) => "see that Docker runs, that this user may use it, and that it can pull the image".into(),
        (BackendKind::Ec2, _) => {
            let actions = match call {
                "create" => "ec2:RunInstances, ec2:CreateTags and, for a profile, iam:PassRole",
                "delete" => "ec2:TerminateInstances",
                "log" => "ec2:GetConsoleOutput",
                "tags" => "ec2:CreateTags and ec2:DeleteTags",
                "notices" => "ec2:DescribeInstanceStatus and ec2:DescribeSpotInstanceRequests",
                "list" => "ec2:DescribeInstances",
                _ => "the ec2:Describe actions of docs/backends.md",
            };
            format!("check the region and credentials, and that the IAM policy allows {actions}")
        }
        (BackendKind::Exec, _) => match call {
            "create" => r#"have `create` exit with 0 and print only {"id": "…"}, also when it is repeated"#,
            "delete" => "have `delete` remove the machine and exit with 0, also if the machine is absent",
            _ => {
                r#"have `list` exit with 0 and print only {"machines": [{"id": "…", "labels": {…}, "state": "running"}]}, with the labels that `create` got"#
            }
        }
        .into(),
    }
}
