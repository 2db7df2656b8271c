//! Holds an agent's calls in its sandbox.
//!
//! Fronts only translate. Each passes its call to [`decide`], whose hearing alone can make the [`Approval`] that lets it run.
//! On the way to an allowed call there is no async runtime, database or network: those live in the [`link`].

pub mod acp;
pub mod agents;
mod cloud;
mod decide;
mod document;
mod guard;
mod handover;
pub mod hook;
pub mod install;
mod journal;
pub mod link;
mod locked;
pub mod mcp;
mod members;
pub mod parts;
mod paths;
pub mod posthog;
pub mod project;
mod refusal;
pub mod responses;
mod rulebook;
mod sandbox;
pub mod servers;
mod sessions;
mod shell;
mod standing;
mod voucher;
mod wait;

pub use self::decide::{Approval, Asker, DEFAULT_WAIT, decide};
pub use self::refusal::Refusal;
pub use self::sandbox::{Sandbox, TOKEN_VARIABLE};
