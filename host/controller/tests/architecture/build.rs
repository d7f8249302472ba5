//! What a build needs.

/// A computer that has `protoc` builds with either crate, and so would not notice.
#[test]
fn etcds_client_is_generated_without_protoc() {
    let lock = include_str!("../../../../Cargo.lock");
    let copies = lock.matches("name = \"tonic-prost-build\"").count();
    assert_eq!(copies, 1, "Cargo.lock has the real tonic-prost-build beside host/etcd/codegen");
}
