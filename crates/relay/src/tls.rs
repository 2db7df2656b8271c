//! The relay's own certificate, for when no proxy stands before it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

#[derive(Debug, thiserror::Error)]
#[error("cannot use {path} for TLS ({why}); give a PEM file with {wanted}")]
pub struct BadCertificate {
    path: PathBuf,
    why: String,
    wanted: &'static str,
}

pub struct Tls {
    certificate: PathBuf,
    key: PathBuf,
    pub(crate) acceptor: TlsAcceptor,
}

impl Tls {
    pub fn load(certificate: &Path, key: &Path) -> Result<Self, BadCertificate> {
        let bad_chain = |why: String| BadCertificate { path: certificate.into(), why, wanted: "the certificate chain" };
        let bad_key = |why: String| BadCertificate { path: key.into(), why, wanted: "that certificate's private key" };
        let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain = chain.map_err(|error| bad_chain(error.to_string()))?;
        if chain.is_empty() {
            return Err(bad_chain("it holds no certificate".into()));
        }
        let private = PrivateKeyDer::from_pem_file(key).map_err(|error| bad_key(error.to_string()))?;
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is what the client uses too")]
        let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, private));
        let acceptor = Arc::new(config.map_err(|error| bad_key(error.to_string()))?).into();
        Ok(Self { certificate: certificate.into(), key: key.into(), acceptor })
    }

    /// Takes up a renewed certificate.
    pub(crate) fn reload(&mut self) -> Result<(), BadCertificate> {
        Self::load(&self.certificate, &self.key).map(|renewed| *self = renewed)
    }
}
