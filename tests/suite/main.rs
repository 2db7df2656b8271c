//! Black-box tests of the built binaries. One program, so that they link once.

mod acp;
mod answers;
mod bad_input;
mod claude;
mod crashes;
mod decisions;
mod desktop;
mod devices;
mod dialog;
mod examples;
mod hook;
mod import;
mod install;
mod invites;
mod matching;
mod memory;
mod notify;
mod posthog;
mod relay;
mod responses;
mod responses_callers;
mod rule_files;
mod shell;
mod shell_against_bash;
mod storage;
mod terminal;
