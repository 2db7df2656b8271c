//! The module's three functions. The page and the module take turns with one buffer.

// Only for fixing the functions' names. Nothing here follows a pointer.
#![allow(unsafe_code)]

use std::cell::RefCell;

use crate::Phone;

thread_local! {
    static PHONE: RefCell<Phone> = RefCell::default();
    static BUFFER: RefCell<Vec<u8>> = RefCell::default();
}

/// Returns where the page is to write a call of that length.
#[cfg_attr(target_family = "wasm", unsafe(no_mangle))]
pub extern "C" fn reserve(length: usize) -> *mut u8 {
    BUFFER.set(vec![0; length]);
    buffer()
}

/// Carries the call out, and returns the length of the result that takes its place.
#[cfg_attr(target_family = "wasm", unsafe(no_mangle))]
pub extern "C" fn call() -> usize {
    BUFFER.set(PHONE.with_borrow_mut(|phone| phone.call(&BUFFER.take())));
    BUFFER.with_borrow(Vec::len)
}

#[cfg_attr(target_family = "wasm", unsafe(no_mangle))]
pub extern "C" fn buffer() -> *mut u8 {
    BUFFER.with_borrow_mut(Vec::as_mut_ptr)
}
