//! Allows disruptions only at set times.
