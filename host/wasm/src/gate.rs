//! Lets a fixed number of threads do something at once.

use parking_lot::{Condvar, Mutex};

pub struct Gate {
    free: Mutex<u32>,
    freed: Condvar,
}

/// A place inside a gate, given back when dropped.
pub struct Place<'a>(&'a Gate);

impl Gate {
    pub const fn new(places: u32) -> Self {
        Self { free: Mutex::new(places), freed: Condvar::new() }
    }

    pub fn enter(&self) -> Place<'_> {
        let mut free = self.free.lock();
        self.freed.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        Place(self)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        *self.0.free.lock() += 1;
        self.0.freed.notify_one();
    }
}
