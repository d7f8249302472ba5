//! Loads and runs policies.
