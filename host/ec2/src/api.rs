//! Making one call to EC2: paced, and repeated where that is safe.

use std::error::Error;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_sdk_ec2::Client;
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};

use crate::failure::{Failure, Kind};
use crate::pace::Pacer;

/// How often a call is made, if it is throttled or its outcome is unknown.
const TRIES: u32 = 3;
/// The longest pause before the second try.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub struct Api {
    /// It makes no retries, as those would not be paced.
    pub client: Client,
    pub config: SdkConfig,
    pub pacer: Pacer,
}

impl Api {
    /// `action` is the name that IAM knows, and `attempt` completes "could not ...".
    pub async fn call<T, E, F>(
        &self,
        action: &'static str,
        attempt: &str,
        send: impl Fn() -> F,
    ) -> Result<T, Failure>
    where
        E: Error + ProvideErrorMetadata + 'static,
        F: Future<Output = Result<T, SdkError<E>>>,
    {
        for tries in 1..TRIES {
            match self.call_once(action, attempt, send()).await {
                Err(failure) if matches!(failure.kind, Kind::Throttled | Kind::Uncertain) => {}
                answer => return answer,
            }
            tokio::time::sleep((RETRY_PAUSE * tries).mul_f64(fastrand::f64())).await;
        }
        self.call_once(action, attempt, send()).await
    }

    pub async fn call_once<T, E: Error + ProvideErrorMetadata + 'static>(
        &self,
        action: &'static str,
        attempt: &str,
        send: impl Future<Output = Result<T, SdkError<E>>>,
    ) -> Result<T, Failure> {
        let turn = self.pacer.wait(action).await;
        let answer = send.await.map_err(|error| Failure::new(action, attempt, &error));
        turn.end(answer.as_ref().is_err_and(|failure| failure.kind == Kind::Throttled));
        answer
    }
}
