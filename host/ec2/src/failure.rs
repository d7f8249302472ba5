//! What EC2's errors mean. The SDK has no types for them, so they are told apart by their codes.

use std::error::Error;

use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use reeve_model::ports::backend::BackendError;
use reeve_model::root_cause;

/// The call was turned away unread.
const THROTTLED: &[&str] =
    &["RequestLimitExceeded", "ResourceCountExceeded", "Throttling", "ThrottlingException"];

/// EC2 accepted a launch, and found no room for it.
const NO_CAPACITY: &[&str] = &[
    "InsufficientCapacity",
    "InsufficientHostCapacity",
    "InsufficientInstanceCapacity",
    "InsufficientReservedInstanceCapacity",
    "InsufficientVolumeCapacity",
    "UnfulfillableCapacity",
];

/// Limits of one family of types, one subnet or one zone.
const LOCAL_LIMITS: &[&str] = &[
    "InstanceLimitExceeded",
    "InsufficientFreeAddressesInSubnet",
    "MaxSpotInstanceCountExceeded",
    "SpotMaxPriceTooLow",
    "Unsupported",
    "VcpuLimitExceeded",
];

/// A call that did not succeed.
#[derive(Debug, thiserror::Error)]
#[error("could not {attempt}: {cause}")]
pub struct Failure {
    attempt: String,
    cause: String,
    /// Empty if EC2 did not answer.
    pub code: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// No answer, or an error within EC2. The call may have had its effect.
    Uncertain,
    Throttled,
    NoCapacity,
    LocalLimit,
    /// Any other refusal of the request.
    Rejected,
}

impl Failure {
    pub fn new<E: Error + ProvideErrorMetadata + 'static>(
        action: &str,
        attempt: &str,
        error: &SdkError<E>,
    ) -> Self {
        let code = error.code().unwrap_or_default();
        let is_client_error = error.raw_response().is_some_and(|reply| reply.status().is_client_error());
        let kind = match code {
            "" => Kind::Uncertain,
            _ if THROTTLED.contains(&code) => Kind::Throttled,
            _ if NO_CAPACITY.contains(&code) => Kind::NoCapacity,
            _ if LOCAL_LIMITS.contains(&code) => Kind::LocalLimit,
            _ if is_client_error => Kind::Rejected,
            _ => Kind::Uncertain,
        };
        let message = error.message().unwrap_or_default();
        let cause = match code {
            "" => format!("no answer from EC2: {}", root_cause(error)),
            "UnauthorizedOperation" => {
                format!("{code}: the IAM policy does not allow this ec2:{action}: {message}")
            }
            _ => format!("{code}: {message}"),
        };
        Self { attempt: attempt.to_owned(), cause, code: code.to_owned(), kind }
    }

    /// Whether EC2 knows nothing of the id or name in the request, or not yet.
    pub fn is_not_found(&self) -> bool {
        self.code.starts_with("Invalid")
            && (self.code == "InvalidInstanceType"
                || [".NotFound", ".Malformed", ".Unavailable"].iter().any(|part| self.code.contains(part)))
    }

    /// For a call whose refusal is final. Otherwise `From` applies, since a read that was refused
    /// says nothing about the machines.
    pub fn into_refusal(self) -> BackendError {
        match self.kind {
            Kind::Rejected => BackendError::Refused(self.to_string()),
            _ => self.into(),
        }
    }
}

impl From<Failure> for BackendError {
    fn from(failure: Failure) -> Self {
        Self::Unknown(failure.to_string())
    }
}

/// Turns "not found" into `None`.
pub fn found<T>(answer: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match answer {
        Err(failure) if failure.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
