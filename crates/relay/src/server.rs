//! A running relay: its routes, its listener, its housekeeping and its shutdown.

use std::future::{pending, ready};
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bytes::Bytes;
use countersign_core::id::{KeyId, Nonce};
use countersign_core::message::LONGEST_WAIT;
use countersign_wire::address::{POLL_ROUTE, SOCKET_ROUTE};
use countersign_wire::limits::Limits;
use countersign_wire::protocol::{RelayRefusal, SILENCE};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{Instant, interval_at, sleep, timeout};
use tokio_io_timeout::TimeoutWriter;

use crate::database::{DatabaseError, Survives};
use crate::mailbox::{Mailbox, Storage};
use crate::monitor::Monitor;
use crate::session::{Registration, Seat, Shared};
use crate::tls::Tls;
use crate::{origins, pages, poll_routes, push, socket};

const TIDY_EVERY: Duration = Duration::from_secs(600);
const CLOCK_LEAP_MS: u64 = 600_000;
const RELOAD_TLS_EVERY: Duration = Duration::from_secs(60);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// For a request's head, and so for an idle connection. It is longer than a proxy keeps one, so the proxy closes first.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(75);
const READY_TIMEOUT: Duration = Duration::from_secs(2);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(8);
const MAX_HEAD_BYTES: usize = 64 << 10;

pub struct Relay(Arc<Shared>, &'static [pages::Page]);

impl Relay {
    pub async fn open(storage: Storage, registration: Registration, limits: Limits) -> Result<Self, DatabaseError> {
        let monitor = Arc::new(Monitor::new(!matches!(registration, Registration::Only(_))));
        let mailbox = Mailbox::open(storage, limits, monitor.clone()).await?;
        let (people, pusher, stopping) = Default::default();
        Ok(Self(Arc::new(Shared { mailbox, registration, limits, people, pusher, monitor, stopping }), &[]))
    }

    /// An approver's own relay. Both ends keep what they send until the other has it, so it need not wait for the disk,
    /// and a damaged file is begun anew.
    pub async fn open_own(database: &Path, owner: KeyId) -> Result<Self, DatabaseError> {
        let open = || {
            let storage = Storage::Sqlite(database.to_owned(), Survives::ProcessCrash);
            Self::open(storage, Registration::Only(owner), Limits::DEFAULT)
        };
        match open().await {
            Err(DatabaseError::Damaged { .. }) => {
                crate::database::set_aside(database)?;
                open().await
            }
            opened => opened,
        }
    }

    /// Lets phones subscribe at these too, beside the browser makers' own.
    pub fn with_push_services(self, services: Vec<push::Service>) -> Self {
        self.0.pusher.listed.get_or_init(|| services);
        self
    }

    /// Only an approver's own relay serves them.
    pub fn with_phone_app(self, pages: &'static [pages::Page]) -> Self {
        Self(self.0, pages)
    }

    /// Seats a client that comes by a transport of the caller's own, with its answer to the challenge `nonce`.
    pub async fn admit(&self, hello: &Bytes, nonce: Nonce) -> Result<Seat, RelayRefusal> {
        self.0.admit(hello, nonce, None).await
    }

    /// Serves until the future is dropped.
    pub async fn serve(self, listener: TcpListener) {
        self.serve_until(listener, None, pending()).await;
    }

    /// After `stop`, confirms what it has taken and tells its clients to come again.
    pub async fn serve_until(self, listener: TcpListener, tls: Option<Tls>, stop: impl Future<Output = ()>) {
        countersign_home::socket::allow_many_connections();
        let Shared { monitor, stopping, .. } = &*self.0;
        monitor.log("info", "started", json!({ "version": env!("CARGO_PKG_VERSION"), "tls": tls.is_some() }));
        tokio::select! {
            () = self.accept(listener, tls) => {}
            () = self.tidy() => {}
            () = push::run(&self.0) => {}
            () = stop => {}
        }
        monitor.log("info", "stopping", json!({}));
        stopping.send_replace(true);
        let _ = timeout(SHUTDOWN_TIMEOUT, stopping.closed()).await;
        monitor.log("info", "stopped", json!({ "unfinished": stopping.receiver_count() > 0 }));
    }

    fn routes(&self) -> Router {
        let routes = Router::new()
            .route(SOCKET_ROUTE, get(socket::upgrade))
            .route(POLL_ROUTE, get(poll_routes::challenge).post(poll_routes::poll))
            .layer(from_fn_with_state(self.0.clone(), origins::admit_named))
            .route("/", get(|| ready("This is a Countersign relay.\n")));
        // An approver's own relay may be put behind a tunnel, and then offers only what an invite can do, and the phone's app.
        match self.0.registration {
            Registration::Only(_) => routes.with_state(self.0.clone()).merge(pages::routes(self.1)),
            _ => routes
                .route("/healthz", get(|| ready("ok\n")))
                .route("/readyz", get(readiness))
                .route("/metrics", get(metrics))
                .with_state(self.0.clone()),
        }
    }

    async fn accept(&self, listener: TcpListener, mut tls: Option<Tls>) {
        let (routes, monitor) = (self.routes(), &self.0.monitor);
        let mut reload = interval_at(Instant::now() + RELOAD_TLS_EVERY, RELOAD_TLS_EVERY);
        loop {
            let stream = tokio::select! {
                accepted = listener.accept() => accepted.map(|(stream, _)| stream),
                _ = reload.tick(), if tls.is_some() => {
                    if let Some(Err(error)) = tls.as_mut().map(Tls::reload) {
                        monitor.log("error", "certificate_unreadable", json!({ "why": error.to_string() }));
                    }
                    continue;
                }
            };
            let stream = match stream {
                Ok(stream) => stream,
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => continue,
                Err(error) => {
                    monitor.log("error", "cannot_accept", json!({ "why": error.to_string() }));
                    sleep(Duration::from_millis(250)).await;
                    continue;
                }
            };
            let _ = stream.set_nodelay(true);
            let (routes, stopping) = (routes.clone(), self.0.stopping.subscribe());
            let Some(tls) = &tls else {
                tokio::spawn(serve_connection(stream, routes, stopping));
                continue;
            };
            let handshake = timeout(HANDSHAKE_TIMEOUT, tls.acceptor.accept(stream));
            tokio::spawn(async move {
                if let Ok(Ok(stream)) = handshake.await {
                    serve_connection(stream, routes, stopping).await;
                }
            });
        }
    }

    async fn tidy(&self) {
        let Shared { mailbox, limits, people, monitor, .. } = &*self.0;
        // A clock that has only just been set may be wrong, and must not make all mail look old.
        let mut steady_since = (Instant::now(), mailbox.now());
        loop {
            sleep(TIDY_EVERY.min(limits.keep_mail)).await;
            people.forget_the_absent();
            // A failure is logged, and the next round tries again.
            let _ = mailbox.remove_notices_older_than(LONGEST_WAIT).await;
            let steady_for = steady_since.0.elapsed();
            if (steady_since.1 + steady_for).0.abs_diff(mailbox.now().0) > CLOCK_LEAP_MS {
                steady_since = (Instant::now(), mailbox.now());
            } else if steady_for >= limits.keep_mail / 30
                && let Ok(mailboxes @ 1..) = mailbox.remove_mail_older_than(limits.keep_mail).await
            {
                monitor.log("info", "old_mail_removed", json!({ "mailboxes": mailboxes }));
            }
        }
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Router,
    mut stopping: watch::Receiver<bool>,
) {
    // A polling client that has stopped reading would otherwise hold its letters for good.
    let mut stream = Box::pin(TimeoutWriter::new(stream));
    stream.as_mut().set_timeout_pinned(Some(SILENCE));
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(REQUEST_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let mut connection =
        pin!(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).with_upgrades());
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = stopping.wait_for(|is_stopping| *is_stopping) => {}
    }
    connection.as_mut().graceful_shutdown();
    let _ = connection.await;
}

async fn readiness(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    match timeout(READY_TIMEOUT, shared.mailbox.is_ready()).await {
        Ok(true) => (StatusCode::OK, "ready\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the database is unreachable, or takes no writes\n"),
    }
}

async fn metrics(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Response {
    let offered = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    if !shared.registration.is_secret(offered) {
        let why = "Send the relay's registration secret as a bearer token.\n";
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], why).into_response();
    }
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], shared.monitor.metrics()).into_response()
}
