//! Holds the manual against the product. Its command lines are checked in `src/usage.rs`, which has
//! the argument parser.

mod examples;
mod links;
mod pages;
mod readme;
