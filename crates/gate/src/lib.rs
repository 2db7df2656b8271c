//! Holds a call in its sandbox until a rule or the person has decided. It knows no agent and no front.
//!
//! A front puts a [`Question`] to [`Sandbox::ask`], and gets back an [`Approval`], a [`Refusal`] or a [`PendingCall`] to
//! wait on. Only this crate can make an approval, and only by spending one does a front get a call to forward.
//! On the way to an allowed call there is no async runtime, database or network: those live in the [`link`].

mod approval;
mod before_edit;
mod earlier;
mod editing;
mod held;
mod identity;
mod journal;
pub mod link;
mod pending;
mod phone_rules;
mod prompts;
mod question;
mod refusal;
mod rulebook;
mod sandbox;
mod sessions;
mod turns;
mod wait;

pub use self::approval::{Approval, ApprovedCall};
pub use self::earlier::Checkpoint;
pub use self::pending::PendingCall;
pub use self::question::{Asked, Question};
pub use self::refusal::Refusal;
pub use self::sandbox::Sandbox;
