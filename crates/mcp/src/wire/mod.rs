//! MCP's bytes: messages, their framing, and their HTTP headers. Nothing here decides anything.

pub mod headers;
pub mod message;
pub mod payload;
pub mod reply;
pub mod sse;
