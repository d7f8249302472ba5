//! Lets a fixed number of threads do something at once.

use parking_lot::{Condvar, Mutex};

pub struct Semaphore {
    free: Mutex<u32>,
    freed: Condvar,
}

/// It is given back when dropped.
pub struct Permit<'a>(&'a Semaphore);

impl Semaphore {
    pub const fn new(permits: u32) -> Self {
        Self { free: Mutex::new(permits), freed: Condvar::new() }
    }

    pub fn acquire(&self) -> Permit<'_> {
        let mut free = self.free.lock();
        self.freed.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        Permit(self)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        *self.0.free.lock() += 1;
        self.0.freed.notify_one();
    }
}
