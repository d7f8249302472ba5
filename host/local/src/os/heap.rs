//! The C library's allocator.

/// Has all threads allocate from one heap. It must be called before any thread starts.
///
/// With a heap for each thread, what one pass frees is of no use to the next, which runs on another
/// thread, and a host with a large fleet comes to hold twice the memory that it needs.
#[allow(unsafe_code)]
pub fn share_heap() {
    // SAFETY: this sets a limit, and touches no memory of ours.
    #[cfg(target_env = "gnu")]
    let _ = unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}
