//! What a host does on its own computer.
