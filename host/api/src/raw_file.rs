//! A group file as it was saved. It travels so, and errors can then name its lines.

use bytes::Bytes;
use reeve_model::control::ControlError;
use reeve_model::input::{locate, parse_group};
use reeve_model::spec::GroupFile;

use crate::{ApiError, ErrorCode};

pub struct RawFile {
    pub name: String,
    pub bytes: Bytes,
}

impl RawFile {
    pub fn parse(&self) -> Result<GroupFile, ApiError> {
        parse_group(&self.name, &self.bytes)
            .map_err(|error| ApiError::new(ErrorCode::Invalid, error.to_string()))
    }

    /// Says where in this file the controller found fault, if it did.
    pub fn explain(&self, error: ControlError) -> ApiError {
        let ControlError::Invalid { key, message } = error else { return error.into() };
        let message = match key {
            Some(key) => locate(&self.name, &self.bytes, &key, message).to_string(),
            None => format!("{}: {message}", self.name),
        };
        ApiError::new(ErrorCode::Invalid, message)
    }
}
