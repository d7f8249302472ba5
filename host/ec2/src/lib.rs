//! The EC2 backend.
