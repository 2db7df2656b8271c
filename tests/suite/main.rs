//! Black-box tests of the built binaries. One program, so that they link once.

mod answers;
mod bad_input;
mod claude;
mod crashes;
mod decisions;
mod desktop;
mod dialog;
mod hook;
mod install;
mod relay;
mod storage;
mod terminal;
