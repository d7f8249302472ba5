//! Starts hosts and real services for tests.
