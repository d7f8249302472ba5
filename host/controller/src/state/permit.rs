//! What keeps the harmful transitions to the guard.
//!
//! Rust can restrict a method only to a module that contains it, and the records must not depend on
//! the guard. So this names a type without defining it. There can be just one `impl PermitType for
//! Guarded`. It is the guard's, and chooses a type of which no other module can make a value.

pub enum Guarded {}

pub trait PermitType {
    type Permit;
}

/// Proof that the caller is the guard.
pub type Permit = <Guarded as PermitType>::Permit;
