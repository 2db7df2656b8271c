//! `countersign relay`.

use std::path::PathBuf;

use countersign_home::{Home, files};
use countersign_relay::database::Survives;
use countersign_relay::{Registration, Relay, SECRET_VARIABLE};
use tokio::net::TcpListener;

use crate::failure::Failure;
use crate::{changes, output};

pub async fn run(home: &Home, listen: &str, database: Option<&str>) -> Result<(), Failure> {
    let bad_address =
        || Failure::bad_input(format!("cannot listen on “{listen}”; give an address such as 127.0.0.1:7465"));
    let address = tokio::net::lookup_host(listen).await.map_err(|_| bad_address())?.next().ok_or_else(bad_address)?;
    let registration = match changes::relay_secret() {
        Some(secret) => Registration::WithSecret(secret),
        None if address.ip().is_loopback() => Registration::Anyone,
        None => {
            return Err(Failure::bad_input(format!(
                "a relay that others can reach needs a registration secret; set {SECRET_VARIABLE} to a long random one"
            )));
        }
    };
    let path = match database {
        Some(url) => sqlite_path(url)?,
        None => files::create_folder(home.path()).map(|()| home.path().join("relay.db")).map_err(Failure::failed)?,
    };
    let relay = Relay::open(&path, Survives::PowerLoss, registration).await.map_err(Failure::failed)?;
    let cannot_listen = |error| Failure::failed(format!("cannot listen on {address}: {error}"));
    let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
    let _ = output::line(format!("listening on ws://{}", listener.local_addr().map_err(cannot_listen)?));
    relay.serve(listener).await.map_err(cannot_listen)
}

fn sqlite_path(url: &str) -> Result<PathBuf, Failure> {
    let path = match url.strip_prefix("sqlite://").or_else(|| url.strip_prefix("sqlite:")) {
        Some(rest) => rest.split('?').next().unwrap_or(rest),
        None if url.contains("://") => "",
        None => url,
    };
    if path.is_empty() || path == ":memory:" {
        return Err(Failure::bad_input("the database must be a SQLite file, given as sqlite:PATH"));
    }
    Ok(path.into())
}
