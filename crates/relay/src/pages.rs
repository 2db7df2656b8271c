//! The phone's app, as an approver's own relay serves it. A shared relay never does: whoever serves it can use its keys.

use std::io::Read;

use axum::Router;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;

pub const FOLDER: &str = "/phone/";

/// What every file of the app is to be served with.
pub const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self'; img-src 'self'; \
         manifest-src 'self'; worker-src 'self'; connect-src 'self' https: wss: http://localhost:* ws://localhost:* \
         http://127.0.0.1:* ws://127.0.0.1:*; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-cache"),
];

pub struct Page {
    pub name: &'static str,
    pub gzipped: &'static [u8],
}

impl Page {
    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(self.gzipped).read_to_end(&mut bytes).expect("the build compressed it");
        bytes
    }

    fn content_type(&self) -> &'static str {
        match self.name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("wasm") => "application/wasm",
            Some("webmanifest") => "application/manifest+json",
            Some("png") => "image/png",
            Some("svg") => "image/svg+xml",
            _ => "application/octet-stream",
        }
    }

    fn response(&self, asked: &HeaderMap) -> Response {
        let encodings = asked.get(header::ACCEPT_ENCODING).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let own = [(header::CONTENT_TYPE, self.content_type()), (header::VARY, "accept-encoding")];
        match encodings.split(',').any(|encoding| encoding.trim() == "gzip") {
            true => (HEADERS, own, [(header::CONTENT_ENCODING, "gzip")], self.gzipped).into_response(),
            false => (HEADERS, own, self.bytes()).into_response(),
        }
    }
}

pub(crate) fn routes(pages: &'static [Page]) -> Router {
    let mut routes = Router::new();
    for page in pages {
        let serve = get(move |asked: HeaderMap| async move { page.response(&asked) });
        if page.name == "index.html" {
            routes = routes.route(FOLDER, serve.clone());
            routes = routes.route(FOLDER.trim_end_matches('/'), get(|| async { Redirect::permanent("phone/") }));
        }
        routes = routes.route(&format!("{FOLDER}{}", page.name), serve);
    }
    routes
}
