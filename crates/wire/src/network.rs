//! The proxy and the authorities that an environment names. An app that a gate or a login starts has no such
//! environment, and uses the one that `connect` was given.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rustls::pki_types::CertificateDer;
use serde::{Deserialize, Serialize};

const PROXIES: [&str; 6] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];
pub(crate) const EXEMPTIONS: [&str; 2] = ["NO_PROXY", "no_proxy"];
const AUTHORITY_FILE: &str = "SSL_CERT_FILE";

static KEPT: Mutex<Network> = Mutex::new(Network(BTreeMap::new()));

/// A proxy's address may hold a password, so this has no `Debug`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Network(BTreeMap<String, String>);

impl Network {
    pub fn of_this_process() -> Self {
        let given = |name: &str| Some((name.into(), std::env::var(name).ok().filter(|text| !text.trim().is_empty())?));
        let mut variables: BTreeMap<String, String> = PROXIES.into_iter().chain(EXEMPTIONS).filter_map(given).collect();
        let file = std::env::var_os(AUTHORITY_FILE).and_then(|file| std::path::absolute(file).ok());
        variables.extend(file.map(|file| (AUTHORITY_FILE.into(), file.display().to_string())));
        Self(variables)
    }

    /// Stands in, from now on, for what this process's own environment lacks. Returns the one that did before.
    pub fn keep(self) -> Self {
        std::mem::replace(&mut KEPT.lock().unwrap_or_else(PoisonError::into_inner), self)
    }

    /// This process's own, unless it has none of `variables` and the kept one has.
    fn that_names(variables: &[&'static str]) -> Self {
        let (own, kept) = (Self::of_this_process(), KEPT.lock().unwrap_or_else(PoisonError::into_inner));
        if own.first(variables).is_none() && kept.first(variables).is_some() { kept.clone() } else { own }
    }

    pub(crate) fn for_proxies() -> Self {
        Self::that_names(&PROXIES)
    }

    pub(crate) fn first(&self, variables: &[&'static str]) -> Option<(&'static str, String)> {
        variables.iter().find_map(|name| Some((*name, self.0.get(*name)?.clone())))
    }
}

pub(crate) fn authorities() -> Vec<CertificateDer<'static>> {
    match Network::that_names(&[AUTHORITY_FILE]).first(&[AUTHORITY_FILE]) {
        Some((_, kept)) if std::env::var_os(AUTHORITY_FILE).is_none() => {
            rustls_native_certs::load_certs_from_paths(Some(Path::new(&kept)), None).certs
        }
        _ => rustls_native_certs::load_native_certs().certs,
    }
}
