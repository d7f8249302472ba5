//! Planning, the guard, execution and leadership.
