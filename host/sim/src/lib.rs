//! The real controller on virtual time and fake ports.
