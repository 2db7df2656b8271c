//! A fixed port on loopback that leads to the approver's own relay, for a tunnel to make public.
//!
//! The own relay's port may change at any start, and a tunnel's target may not.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use countersign_core::keys::{Keys, Seed};
use countersign_core::message::Pass;
use countersign_core::policy::Route;
use countersign_home::{FileError, Home, files};
use countersign_wire::client::ClientIdentity;
use countersign_wire::protocol::Role;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::Error;
use crate::state::State;

#[derive(Clone, Serialize, Deserialize)]
pub struct Tunnel {
    /// Where others reach it.
    pub address: String,
    pub port: u16,
    /// Whether new invites name it. Otherwise it stays for the earlier ones.
    pub is_current: bool,
}

impl Tunnel {
    fn file(home: &Home) -> PathBuf {
        home.approver_folder().join("tunnel.json")
    }

    pub fn of(home: &Home) -> Result<Option<Self>, FileError> {
        files::read_versioned(&Self::file(home))
    }
}

/// Listens until it is dropped.
pub(crate) struct Port(JoinHandle<()>);

impl Drop for Port {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn pass_on(mut outside: TcpStream, relay: String) -> std::io::Result<()> {
    let mut inside = TcpStream::connect(relay).await?;
    outside.set_nodelay(true).and_then(|()| inside.set_nodelay(true))?;
    tokio::io::copy_bidirectional(&mut outside, &mut inside).await.map(drop)
}

impl State {
    /// `None` if that port is open already.
    pub(crate) async fn open_port(&self, port: u16) -> Result<Option<Port>, Error> {
        if self.tunnel_port.is_some() && self.tunnel.as_ref().is_some_and(|tunnel| tunnel.port == port) {
            return Ok(None);
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|error| {
            Error::Failed(format!("cannot listen on port {port} for the tunnel ({error}); free it, or choose another"))
        })?;
        let relay = self.local.relay.trim_start_matches("ws://").to_owned();
        Ok(Some(Port(tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((outside, _)) => drop(tokio::spawn(pass_on(outside, relay.clone()))),
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        }))))
    }

    /// At the start, and again for as long as another program holds the port.
    pub(crate) async fn resume_tunnel(&mut self) -> Result<(), Error> {
        if self.tunnel.is_none() {
            self.tunnel = Tunnel::of(&self.home)?;
        }
        if let Some(tunnel) = self.tunnel.as_ref().filter(|_| self.tunnel_port.is_none()) {
            self.tunnel_port = self.open_port(tunnel.port).await?;
        }
        Ok(())
    }

    pub(crate) fn keep_tunnel(&mut self, tunnel: Tunnel, port: Option<Port>) -> Result<(), Error> {
        files::replace(&Tunnel::file(&self.home), &files::versioned(&tunnel))?;
        (self.tunnel, self.tunnel_port) = (Some(tunnel), port.or(self.tunnel_port.take()));
        Ok(())
    }

    /// The address that others are given for `route`.
    pub(crate) fn public_address(&self, route: &Route) -> Option<String> {
        let tunnel = self.tunnel.as_ref().filter(|tunnel| tunnel.is_current && *route == self.own_route());
        tunnel.map(|tunnel| tunnel.address.clone()).or_else(|| self.address(route))
    }

    pub(crate) fn is_own_relay(&self, address: &str) -> bool {
        address == self.local.relay || self.tunnel.as_ref().is_some_and(|tunnel| tunnel.address == address)
    }

    /// A caller that no relay but this approver's own has heard of.
    pub(crate) fn local_caller(&self, address: String) -> ClientIdentity {
        let keys = Arc::new(Keys::new(&Seed::random(&mut rand::rng())));
        let pass = Pass::new(self.local.invite, &Keys::new(&self.local.seed), keys.public());
        ClientIdentity { address, person: self.local.person, keys, role: Role::Sandbox { pass } }
    }
}
