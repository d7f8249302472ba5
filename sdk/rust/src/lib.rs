//! Write Reeve policies in Rust.
