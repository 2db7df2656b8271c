//! A thread that costs next to nothing if the process ends before it is due.
//!
//! A standard thread maps a signal stack and a heap of its own as it starts, which is a tenth of a hook's whole time.

use std::ffi::c_void;
use std::io;
use std::mem::MaybeUninit;
use std::time::Duration;

#[allow(unsafe_code)]
pub fn spawn<F: FnOnce() + Send + 'static>(delay: Duration, work: F) -> io::Result<()> {
    extern "C" fn start<F: FnOnce()>(task: *mut c_void) -> *mut c_void {
        // SAFETY: `task` is the box that `spawn` gave up, and only this thread has it.
        let task = unsafe { Box::from_raw(task.cast::<(Duration, F)>()) };
        std::thread::sleep(task.0);
        (task.1)();
        std::ptr::null_mut()
    }
    let (mut thread, task) = (MaybeUninit::uninit(), Box::into_raw(Box::new((delay, work))));
    // SAFETY: `thread` is writable, null asks for the default attributes, and `start` expects exactly this box.
    match unsafe { libc::pthread_create(thread.as_mut_ptr(), std::ptr::null(), start::<F>, task.cast()) } {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}
