//! Keeps the static C library from loading a machine's own modules for looking up names.
//!
//! /etc/nsswitch.conf often names some, such as `mdns4` or `systemd`. They bring the machine's C library with them, and
//! if its version is not ours the process crashes.

use std::ffi::{c_char, c_int};

#[allow(unsafe_code)]
unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
}

/// It must run before any other thread does.
pub fn use_built_in_sources() {
    for (database, sources) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both strings end in a zero and last for ever, and no other thread is looking anything up.
        #[allow(unsafe_code)]
        unsafe {
            __nss_configure_lookup(database.as_ptr(), sources.as_ptr());
        }
    }
}
