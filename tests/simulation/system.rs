//! Stands in for the operating system, below the standard library, so that the product needs no switch for any of it.
//!
//! This program defines these C functions itself, and the linker prefers them to the C library's. They give simulated
//! time and seeded randomness, fail writes when told to, and let the scheduler decide when a blocked thread goes on.

// SAFETY, throughout: each function has the signature of its C namesake, and uses its pointers only as that does.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::mem::MaybeUninit;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::Duration;

use libc::{syscall, timespec};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

/// In milliseconds. With no `steady` clock a process has the real one, so that its own short pauses end.
#[derive(Clone, Copy)]
pub struct Clock {
    pub wall: i64,
    pub steady: Option<i64>,
}

/// What befalls the process that runs next. A number counts the changes to files, or commits, that still succeed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Sound,
    DiskFillsAfter(u32),
    /// At its next write it is dead: nothing that it writes or sends from then on has any effect.
    DiesAfter(u32),
    Dead,
}

/// Shared by all threads, since SQLite writes on its own.
static FATE: Mutex<Fate> = Mutex::new(Fate::Sound);

thread_local! {
    static CLOCK: Cell<Option<Clock>> = const { Cell::new(None) };
    static DICE: RefCell<Option<Xoshiro256PlusPlus>> = const { RefCell::new(None) };
    static TURNS: RefCell<Option<(Receiver<Clock>, Sender<Pause>)>> = const { RefCell::new(None) };
}

fn fate() -> MutexGuard<'static, Fate> {
    FATE.lock().unwrap()
}

/// It must come before this thread's first use of `rand` or of a hash map.
pub fn seed(seed: u64) {
    DICE.set(Some(Xoshiro256PlusPlus::seed_from_u64(seed)));
}

/// Also returns what has become of `given`.
pub fn run<T>(clock: Clock, given: Fate, work: impl FnOnce() -> T) -> (T, Fate) {
    CLOCK.set(Some(clock));
    *fate() = given;
    let result = work();
    CLOCK.set(None);
    (result, std::mem::replace(&mut fate(), Fate::Sound))
}

pub fn is_dead() -> bool {
    *fate() == Fate::Dead
}

/// Ends this program if it is still running then.
pub fn give_up_after(seconds: u32) {
    unsafe { libc::alarm(seconds) };
}

/// Only one thread runs at a time, and handing over costs much less within one core.
pub fn stay_on_core(number: usize) {
    let (mut cores, size) = (unsafe { std::mem::zeroed() }, size_of::<libc::cpu_set_t>());
    unsafe { libc::sched_getaffinity(0, size, &mut cores) };
    let allowed = Vec::from_iter((0..size * 8).filter(|core| unsafe { libc::CPU_ISSET(*core, &cores) }));
    unsafe {
        libc::CPU_ZERO(&mut cores);
        libc::CPU_SET(allowed[number % allowed.len()], &mut cores);
        libc::sched_setaffinity(0, size, &cores);
    }
}

#[derive(Clone, Copy)]
pub enum Pause {
    Reading(c_int),
    Sleeping,
}

impl Pause {
    /// Whether the thread has more to go on with than the passing of time.
    pub fn is_over(self) -> bool {
        let Pause::Reading(fd) = self else { return true };
        unsafe { libc::poll(&mut libc::pollfd { fd, events: libc::POLLIN, revents: 0 }, 1, 0) > 0 }
    }
}

/// Blocking code, which runs only while it is given a turn.
pub struct Thread<T> {
    turns: Sender<Clock>,
    pauses: Receiver<Pause>,
    handle: JoinHandle<T>,
}

impl<T: Send + 'static> Thread<T> {
    pub fn new(dice: u64, work: impl FnOnce() -> T + Send + 'static) -> Self {
        let ((turns, given), (paused, pauses)) = (mpsc::channel(), mpsc::channel());
        let handle = std::thread::spawn(move || {
            CLOCK.set(given.recv().ok());
            seed(dice);
            TURNS.set(Some((given, paused)));
            let result = work();
            TURNS.take();
            result
        });
        Self { turns, pauses, handle }
    }

    /// Lets it run until it would block, by the caller's clock. `None` if it has finished.
    pub fn resume(&self) -> Option<Pause> {
        self.turns.send(CLOCK.get()?).ok()?;
        self.pauses.recv().ok()
    }

    pub fn result(self) -> T {
        self.handle.join().unwrap()
    }
}

/// Waits for the next turn, and returns how many milliseconds that took. `None` on a thread that takes no turns.
fn pause(pause: Pause) -> Option<i64> {
    let before = CLOCK.get()?;
    TURNS.with_borrow(|turns| {
        let (given, paused) = turns.as_ref()?;
        let clock =
            if is_dead() { much_later(before) } else { paused.send(pause).ok().and_then(|()| given.recv().ok())? };
        CLOCK.set(Some(clock));
        Some(clock.steady? - before.steady?)
    })
}

/// A thread cannot be killed. Time races for a dead one, until it gives up and lets go of its locks and sockets.
fn much_later(clock: Clock) -> Clock {
    Clock { steady: clock.steady.map(|steady| steady + 30 * 24 * 3_600_000), ..clock }
}

fn fail(error: c_int) -> isize {
    unsafe { *libc::__errno_location() = error };
    -1
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    /// One of many in a commit, so it does not count.
    Page,
    Data,
    Name,
    Message,
}

fn attempt(effect: Effect, call: impl FnOnce() -> i64) -> isize {
    let mut fate = fate();
    let counts = u32::from(matches!(effect, Effect::Data | Effect::Name));
    match &mut *fate {
        Fate::DiesAfter(0) | Fate::Dead => {
            *fate = Fate::Dead;
            if TURNS.with_borrow(Option::is_some) {
                CLOCK.set(CLOCK.get().map(much_later));
            }
            return fail(libc::EIO);
        }
        Fate::DiskFillsAfter(0) if matches!(effect, Effect::Page | Effect::Data) => return fail(libc::ENOSPC),
        Fate::DiesAfter(left) | Fate::DiskFillsAfter(left) => *left = left.saturating_sub(counts),
        Fate::Sound => {}
    }
    drop(fate);
    call() as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(which: libc::clockid_t, time: *mut timespec) -> c_int {
    let read = |clock: Clock| if which == libc::CLOCK_REALTIME { Some(clock.wall) } else { clock.steady };
    let Some(ms) = CLOCK.get().and_then(read) else {
        return unsafe { syscall(libc::SYS_clock_gettime, which, time) } as c_int;
    };
    unsafe { *time = timespec { tv_sec: ms / 1000, tv_nsec: ms % 1000 * 1_000_000 } };
    0
}

/// The machine's uptime is the steady clock's.
#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    let Some(clock) = CLOCK.get().filter(|_| unsafe { CStr::from_ptr(path) } == c"/proc/uptime") else {
        return unsafe { syscall(libc::SYS_openat, libc::AT_FDCWD, path, flags, mode) } as c_int;
    };
    let ms = clock.steady.unwrap_or(crate::world::STEADY_EPOCH);
    let (text, file) =
        (format!("{}.{:03} 0", ms / 1000, ms % 1000), unsafe { libc::memfd_create(c"uptime".as_ptr(), 0) });
    unsafe { syscall(libc::SYS_pwrite64, file, text.as_ptr(), text.len(), 0usize) };
    file
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(into: *mut u8, length: usize, flags: c_uint) -> isize {
    DICE.with_borrow_mut(|dice| match dice {
        Some(dice) if length > 0 => {
            dice.fill_bytes(unsafe { std::slice::from_raw_parts_mut(into, length) });
            length as isize
        }
        _ => (unsafe { syscall(libc::SYS_getrandom, into, length, flags) }) as isize,
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_nanosleep(which: c_int, flags: c_int, time: *const timespec, left: *mut timespec) -> c_int {
    if pause(Pause::Sleeping).is_none() {
        unsafe { syscall(libc::SYS_clock_nanosleep, which, flags, time, left) };
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int {
    unsafe { clock_nanosleep(libc::CLOCK_MONOTONIC, 0, time, left) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn recv(fd: c_int, into: *mut c_void, length: usize, flags: c_int) -> isize {
    let receive =
        |flags: c_int| unsafe { syscall(libc::SYS_recvfrom, fd, into, length, flags, 0usize, 0usize) } as isize;
    let mut waited = Duration::ZERO;
    while let Some(ms) = pause(Pause::Reading(fd)) {
        let socket = std::mem::ManuallyDrop::new(unsafe { std::os::fd::FromRawFd::from_raw_fd(fd) });
        let timeout = std::os::unix::net::UnixStream::read_timeout(&socket).unwrap();
        waited += Duration::from_millis(ms as u64);
        if Pause::Reading(fd).is_over() || timeout.is_some_and(|timeout| waited >= timeout) {
            return receive(flags | libc::MSG_DONTWAIT);
        }
    }
    receive(flags)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn send(fd: c_int, from: *const c_void, length: usize, flags: c_int) -> isize {
    attempt(Effect::Message, || unsafe { syscall(libc::SYS_sendto, fd, from, length, flags, 0usize, 0usize) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(fd: c_int, from: *const c_void, length: usize) -> isize {
    let (mut file, call) = (MaybeUninit::uninit(), || unsafe { syscall(libc::SYS_write, fd, from, length) });
    let is_known = fd > 2 && unsafe { libc::fstat(fd, file.as_mut_ptr()) } == 0;
    match is_known.then(|| unsafe { file.assume_init() }.st_mode & libc::S_IFMT) {
        Some(libc::S_IFREG) => attempt(Effect::Data, call),
        Some(libc::S_IFSOCK) => attempt(Effect::Message, call),
        _ => call() as isize,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite64(fd: c_int, from: *const c_void, length: usize, offset: i64) -> isize {
    attempt(Effect::Page, || unsafe { syscall(libc::SYS_pwrite64, fd, from, length, offset) })
}

/// What was written survives a crash whether or not it was synced. This only marks the end of a commit.
#[unsafe(no_mangle)]
extern "C" fn fsync(_: c_int) -> c_int {
    if let Fate::DiesAfter(left) | Fate::DiskFillsAfter(left) = &mut *fate() {
        *left = left.saturating_sub(1);
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(fd: c_int) -> c_int {
    fsync(fd)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rename(from: *const c_char, to: *const c_char) -> c_int {
    attempt(Effect::Name, || unsafe { libc::renameat(libc::AT_FDCWD, from, libc::AT_FDCWD, to) }.into()) as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unlink(path: *const c_char) -> c_int {
    attempt(Effect::Name, || unsafe { libc::unlinkat(libc::AT_FDCWD, path, 0) }.into()) as c_int
}
