//! The HTTP API, its client and forwarding.
