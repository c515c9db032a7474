//! TLS to the database, with the meanings that `psql` gives to `sslmode`.

use std::io;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::address::Trust;
use crate::database::permanent;

pub(crate) fn connector(trust: &Trust) -> io::Result<MakeRustlsConnect> {
    #[allow(deprecated, reason = "the other provider is a far larger C library")]
    let provider = Arc::new(crypto::ring::default_provider());
    let mut verifier = Verifier {
        roots: None,
        listed: Vec::new(),
        algorithms: provider.signature_verification_algorithms,
    };
    let mut roots = RootCertStore::empty();
    match trust {
        Trust::Any => {}
        Trust::SystemRoots => {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        Trust::RootsIn(file) => {
            let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
            verifier.listed = read.map_err(|error| {
                permanent(format!(
                    "`sslrootcert` {} cannot be read: {error}",
                    file.display()
                ))
            })?;
            roots.add_parsable_certificates(verifier.listed.clone());
        }
    }
    if !matches!(trust, Trust::Any) {
        let builder = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
        let no_roots = "there is no certificate to trust; name a PEM file with `sslrootcert`";
        verifier.roots = Some(
            builder
                .build()
                .map_err(|_| permanent(no_roots.to_owned()))?,
        );
    }
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

#[derive(Debug)]
struct Verifier {
    /// `None` if the connection is only to be encrypted.
    roots: Option<Arc<WebPkiServerVerifier>>,
    /// The certificates of `sslrootcert`. A server may show one of these itself, as a self-signed one
    /// does.
    listed: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        if self.listed.contains(certificate) {
            rustls::client::verify_server_name(&certificate.try_into()?, name)?;
            return Ok(ServerCertVerified::assertion());
        }
        roots.verify_server_cert(certificate, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
