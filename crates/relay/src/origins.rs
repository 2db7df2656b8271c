//! Which web pages may talk to a relay: only a phone's app, from the origin that its person has named for it.
//!
//! Any page can send requests to loopback, and only browsers add the `Origin` header.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use countersign_core::id::KeyId;
use countersign_wire::protocol::{RelayRefusal, Role};

use crate::mailbox::Roster;
use crate::session::{Shared, fault};

pub fn page_of(headers: &HeaderMap) -> Option<String> {
    headers.get(header::ORIGIN).map(|origin| String::from_utf8_lossy(origin.as_bytes()).into_owned())
}

/// Turns away a page that nobody has named, before it can say anything.
pub async fn admit_named(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let Some(origin) = request.headers().get(header::ORIGIN).cloned() else { return next.run(request).await };
    let mut response = match shared.mailbox.knows_origin(origin.to_str().unwrap_or_default()).await {
        Ok(true) if request.method() == Method::OPTIONS => {
            let allowed = [
                (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"),
                (header::ACCESS_CONTROL_ALLOW_HEADERS, "content-type"),
                (header::ACCESS_CONTROL_MAX_AGE, "600"),
            ];
            (StatusCode::NO_CONTENT, allowed).into_response()
        }
        Ok(true) => next.run(request).await,
        Ok(false) => {
            let why =
                "A Countersign relay does not serve web pages, but for a phone's app that has been named to it.\n";
            return (StatusCode::FORBIDDEN, why).into_response();
        }
        Err(_) => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
    };
    response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    response.headers_mut().insert(header::VARY, HeaderValue::from_static("origin"));
    response
}

/// That one person has named an origin does not let it in as another's phone, or as anything but a phone.
pub fn check(page: Option<&str>, role: &Role, key: KeyId, roster: &Roster) -> Result<(), RelayRefusal> {
    let Some(page) = page else { return Ok(()) };
    let named: &str = match role {
        Role::Phone => &roster.phones.get(&key).ok_or(RelayRefusal::UnknownDevice)?.origin,
        Role::Sandbox { pass } => &roster.invites.get(&pass.invite).ok_or(RelayRefusal::UnknownInvite)?.origin,
        Role::Device { .. } => "",
    };
    if named != page {
        return Err(fault("this page is not at the address that was named for it; pair again from that address"));
    }
    Ok(())
}
