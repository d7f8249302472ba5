//! The C library's allocator.

use std::alloc::{GlobalAlloc, Layout, System};

/// From this size on, the unused end of a huge page is a small part of a block.
const LARGE_BLOCK: usize = 12 << 20;

/// From this size on, a block goes back to the system when it is freed. In the heap, small blocks would
/// settle in its place, and the next large one would take more.
#[cfg(target_env = "gnu")]
const MAPPED_BLOCK: i32 = 2 << 20;

/// It asks for huge pages for large blocks. A large fleet's listings and snapshots are fresh memory
/// each time, and faulting that in by small pages takes longer than filling it.
pub struct Heap;

#[allow(unsafe_code)]
// SAFETY: every block comes from `System`, and goes back to it.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        advise(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

#[allow(unsafe_code)]
fn advise(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE_BLOCK && !block.is_null() {
        let before = block.addr() % rustix::param::page_size();
        // SAFETY: this advice changes no content, and a kernel without huge pages refuses it.
        unsafe { libc::madvise(block.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE) };
    }
    block
}

/// Has all threads allocate from one heap. It must be called before any thread starts.
///
/// With a heap for each thread, what one pass frees is of no use to the next, which runs on another
/// thread, and a host with a large fleet comes to hold twice the memory that it needs.
#[allow(unsafe_code)]
pub fn share_heap() {
    #[cfg(target_env = "gnu")]
    for (name, value) in [
        (libc::M_ARENA_MAX, 1),
        (libc::M_MMAP_THRESHOLD, MAPPED_BLOCK),
        (libc::M_TRIM_THRESHOLD, MAPPED_BLOCK),
    ] {
        // SAFETY: this sets a limit, and touches no memory of ours.
        unsafe { libc::mallopt(name, value) };
    }
}
