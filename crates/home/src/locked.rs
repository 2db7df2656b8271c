//! Locking without a result to handle.

use std::sync::{Mutex, MutexGuard, PoisonError};

pub trait Locked<T> {
    /// A release build aborts on a panic, so no lock is ever found poisoned.
    fn locked(&self) -> MutexGuard<'_, T>;
}

impl<T> Locked<T> for Mutex<T> {
    fn locked(&self) -> MutexGuard<'_, T> {
        self.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
