//! Reading a fleet costs no allocation for each machine.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use reeve_sdk::testing::{duration, fleet, machine};
use reeve_sdk::{Reason, State};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call is passed on to the system's allocator unchanged.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn accessors_read_the_shared_tables_in_place() {
    let machines = (0..10_000).map(|number| {
        machine(&format!("web-{number}")).age("1h").revision("r1").label("tier", "cpu").due(Reason::Update)
    });
    let fleet = fleet().machines(machines).build();
    let age = duration("1h");
    let before = ALLOCATIONS.get();
    let matching = fleet.machines().filter(|machine| {
        (machine.id().starts_with("web-") && machine.age() == age && machine.member().is_none())
            && (machine.state(), machine.reason()) == (State::Ready, Some(Reason::Update))
            && (machine.revision(), machine.label("tier")) == ("r1", Some("cpu"))
    });
    assert_eq!((matching.count(), ALLOCATIONS.get()), (10_000, before));
    assert!(before > 0, "the counter must have seen the fleet being built");
}
