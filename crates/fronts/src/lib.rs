//! The fronts that hold an agent's calls: its hooks, ACP, the Responses API and PostHog's cloud tasks.
//!
//! A front only translates. It asks the gate about each call, and has nothing to forward until it spends an approval.

pub mod acp;
mod checkpoints;
pub mod hook;
pub mod posthog;
pub mod responses;
