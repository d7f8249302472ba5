//! Reading what people write: group files, sidecars and the values in them.
