//! `countersign relay`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use countersign_home::{Home, files};
use countersign_relay::database::Survives;
use countersign_relay::{Registration, Relay, Storage, Tls, push};
use countersign_wire::SECRET_VARIABLE;
use countersign_wire::limits::{Limits, Share, Size};
use tokio::net::TcpSocket;

use crate::failure::Failure;
use crate::{args, changes, output, values};

const DEFAULT: Limits = Limits::DEFAULT;
const SMALLEST_MESSAGE: u64 = 16 << 10;
/// Room for the clients of a node that has just died.
const BACKLOG: u32 = 4096;

#[derive(Args)]
pub struct Options {
    /// The address to listen on, such as 127.0.0.1:7465
    #[arg(long, value_name = "ADDR")]
    listen: String,
    /// sqlite:PATH or postgres://USER@HOST/NAME [default: relay.db in the home]
    #[arg(long, value_name = "URL", env = "COUNTERSIGN_RELAY_DATABASE", hide_env_values = true)]
    database: Option<String>,
    /// Speak TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A push service to post to for phones, beside those of Apple, Google, Microsoft and Mozilla
    #[arg(long, value_name = "ORIGIN", env = push::SERVICES_VARIABLE, value_delimiter = ',')]
    push_service: Vec<push::Service>,
    #[command(flatten)]
    limits: LimitOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct LimitOptions {
    /// The largest letter or rule set
    #[arg(long, value_name = "SIZE", default_value_t = Size(DEFAULT.message_bytes))]
    message_size: Size,
    /// How long uncollected mail is kept [default: 30d]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    keep_mail: Option<Duration>,
    /// Uncollected letters from one invite
    #[arg(long, value_name = "N", default_value_t = DEFAULT.invite.letters, value_parser = args::count)]
    invite_letters: u64,
    /// The size of the uncollected letters from one invite
    #[arg(long, value_name = "SIZE", default_value_t = Size(DEFAULT.invite.storage_bytes))]
    invite_storage: Size,
    /// Letters a minute from one invite
    #[arg(long, value_name = "N", default_value_t = DEFAULT.invite.letters_a_minute, value_parser = args::count)]
    invite_rate: u64,
    /// Connections for one invite
    #[arg(long, value_name = "N", default_value_t = DEFAULT.invite.connections, value_parser = args::count)]
    invite_connections: u64,
    /// Letters in transit for one invite
    #[arg(long, value_name = "SIZE", default_value_t = Size(DEFAULT.invite.memory_bytes))]
    invite_memory: Size,
    /// Uncollected letters from one person
    #[arg(long, value_name = "N", default_value_t = DEFAULT.person.letters, value_parser = args::count)]
    person_letters: u64,
    /// The size of the uncollected letters from one person
    #[arg(long, value_name = "SIZE", default_value_t = Size(DEFAULT.person.storage_bytes))]
    person_storage: Size,
    /// Letters a minute from one person
    #[arg(long, value_name = "N", default_value_t = DEFAULT.person.letters_a_minute, value_parser = args::count)]
    person_rate: u64,
    /// Connections for one person
    #[arg(long, value_name = "N", default_value_t = DEFAULT.person.connections, value_parser = args::count)]
    person_connections: u64,
    /// Letters in transit for one person
    #[arg(long, value_name = "SIZE", default_value_t = Size(DEFAULT.person.memory_bytes))]
    person_memory: Size,
    /// One person's invites and devices, with those that have ended
    #[arg(long, value_name = "N", default_value_t = DEFAULT.listings, value_parser = args::count)]
    person_listings: u64,
}

impl LimitOptions {
    fn checked(&self) -> Result<Limits, Failure> {
        let message_bytes = self.message_size.0;
        if !(SMALLEST_MESSAGE..=DEFAULT.message_bytes).contains(&message_bytes) {
            let (least, most) = (Size(SMALLEST_MESSAGE), Size(DEFAULT.message_bytes));
            return Err(Failure::bad_input(format!("--message-size must be from {least} to {most}")));
        }
        if self.invite_memory.0.min(self.person_memory.0) < (2 * message_bytes).max(1 << 20) {
            return Err(Failure::bad_input(
                "--invite-memory and --person-memory must be at least 1MiB, and twice --message-size",
            ));
        }
        Ok(Limits {
            message_bytes,
            invite: Share {
                letters: self.invite_letters,
                storage_bytes: self.invite_storage.0,
                letters_a_minute: self.invite_rate,
                connections: self.invite_connections,
                memory_bytes: self.invite_memory.0,
            },
            person: Share {
                letters: self.person_letters,
                storage_bytes: self.person_storage.0,
                letters_a_minute: self.person_rate,
                connections: self.person_connections,
                memory_bytes: self.person_memory.0,
            },
            listings: self.person_listings,
            keep_mail: self.keep_mail.unwrap_or(DEFAULT.keep_mail),
        })
    }
}

pub async fn run(home: &Home, options: &Options) -> Result<(), Failure> {
    let (listen, limits) = (&options.listen, options.limits.checked()?);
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
    let tls = options.tls_cert.as_ref().zip(options.tls_key.as_ref());
    let tls = tls.map(|(certificate, key)| Tls::load(certificate, key)).transpose().map_err(Failure::bad_input)?;
    let storage = match &options.database {
        Some(url) => storage(url)?,
        None => {
            files::create_folder(home.path()).map_err(Failure::failed)?;
            Storage::Sqlite(home.path().join("relay.db"), Survives::PowerLoss)
        }
    };
    let relay = Relay::open(storage, registration, limits).await.map_err(Failure::failed)?;
    let relay = relay.with_push_services(options.push_service.clone());

    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // On Windows this would let two programs have the port at once.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        std::io::Result::Ok((socket.local_addr()?, socket.listen(BACKLOG)?))
    };
    let (address, listener) =
        listen().map_err(|error| Failure::failed(format!("cannot listen on {address}: {error}")))?;
    let stop = countersign_home::process::end_wanted().map_err(Failure::failed)?;
    let _ = output::line(format!("listening on {}://{address}", if tls.is_some() { "wss" } else { "ws" }));
    relay.serve_until(listener, tls, stop).await;
    Ok(())
}

fn storage(url: &str) -> Result<Storage, Failure> {
    if url.starts_with("postgres://") || url.starts_with("postgresql://") {
        return Ok(Storage::Postgres(url.to_owned()));
    }
    let path = match url.strip_prefix("sqlite://").or_else(|| url.strip_prefix("sqlite:")) {
        Some(rest) => rest.split('?').next().unwrap_or(rest),
        None if url.contains("://") => "",
        None => url,
    };
    if path.is_empty() || path == ":memory:" {
        return Err(Failure::bad_input("give the database as sqlite:PATH or postgres://USER@HOST/NAME"));
    }
    Ok(Storage::Sqlite(path.into(), Survives::PowerLoss))
}
