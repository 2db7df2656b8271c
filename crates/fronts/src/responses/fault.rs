//! Why a request gets no response, in the shape that OpenAI's SDKs read.

use std::fmt::Display;

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use countersign_core::text::one_line;
use countersign_gate::Refusal;
use countersign_home::FileError;
use countersign_mcp::wire::headers::JSON;
use serde_json::{Value, json};

pub struct Fault {
    pub status: StatusCode,
    headers: Box<HeaderMap>,
    body: Bytes,
}

impl Fault {
    pub fn new(status: StatusCode, code: &str, why: impl Display) -> Self {
        let kind = if status.is_client_error() { "invalid_request_error" } else { "server_error" };
        let message = format!("Countersign: {}.", why.to_string().trim_end_matches('.'));
        let body = json!({ "error": { "type": kind, "code": code, "message": message, "param": null } });
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(JSON))]);
        Self { status, headers: Box::new(headers), body: body.to_string().into() }
    }

    pub fn bad_request(why: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", why)
    }

    pub fn bad_upstream(why: impl Display) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, "bad_upstream", format!("the upstream {why}"))
    }

    /// For a caller that will never read it.
    pub fn hung_up() -> Self {
        Self::bad_request("the caller has hung up")
    }

    /// The upstream's own error, as it came.
    pub fn passed_on(status: StatusCode, headers: HeaderMap, body: Bytes) -> Self {
        Self { status, headers: Box::new(headers), body }
    }

    /// The SDKs repeat a failed request by themselves, and the model would then make its calls a second time.
    pub fn never_retried(mut self) -> Self {
        self.headers.insert("x-should-retry", HeaderValue::from_static("false"));
        self
    }

    /// Whether the upstream says that it knows no tools of type `mcp`.
    pub fn turns_down_mcp(&self) -> bool {
        let words = String::from_utf8_lossy(&self.body).to_lowercase();
        let has_any = |signs: &[&str]| signs.iter().any(|sign| words.contains(sign));
        matches!(self.status.as_u16(), 400 | 422 | 501)
            && has_any(&["mcp", "tool type", "].type"])
            && has_any(&["support", "unknown", "expected", "should be"])
    }

    /// For a reply that has begun, and so can no longer have a status.
    pub fn error(&self) -> Value {
        let given: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let error = given.get("error").unwrap_or(&given);
        let whole = || format!("{}: {}", self.status, one_line(&String::from_utf8_lossy(&self.body), 400));
        let message = error["message"].as_str().map_or_else(whole, str::to_owned);
        json!({ "code": error["code"].as_str().unwrap_or("server_error"), "message": message })
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        (self.status, *self.headers, self.body).into_response()
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::BadInput(cause) => Self::bad_request(cause),
            Refusal::Failed(cause) => Self::new(StatusCode::INTERNAL_SERVER_ERROR, "server_error", cause),
            other => Self::new(StatusCode::FORBIDDEN, "refused", other),
        }
    }
}

impl From<FileError> for Fault {
    fn from(error: FileError) -> Self {
        Refusal::from(error).into()
    }
}
