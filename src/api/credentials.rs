//! What lets a client trust the daemon and the daemon trust a client: a certificate authority and a token that last as
//! long as the state folder, a server certificate made at each start, and the kubeconfig that hands them out.

use std::fs;
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde::{Deserialize, Serialize};

const FILE: &str = "credentials.json";

/// Names by which Pods and local clients reach the API.
const SERVER_NAMES: [&str; 5] =
    ["localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"];

#[derive(Debug, thiserror::Error)]
pub enum CredentialsError {
    #[error("cannot use {path}: {source}")]
    File { path: PathBuf, source: io::Error },
    #[error("{0} is damaged; remove it to get a new token and certificate authority")]
    Damaged(PathBuf),
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("the system gave no random bytes: {0}")]
    Random(getrandom::Error),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    token: String,
    authority: String,
    authority_key: String,
    /// The port of the last run, so that a copy of the kubeconfig keeps working.
    port: Option<u16>,
}

impl Credentials {
    /// The credentials kept in `state`, or new ones if there are none yet.
    pub fn load(state: &Path) -> Result<Self, CredentialsError> {
        let path = state.join(FILE);
        match fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes)
                .ok()
                .filter(|kept: &Self| !kept.token.is_empty() && KeyPair::from_pem(&kept.authority_key).is_ok())
                .ok_or(CredentialsError::Damaged(path)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Self::generate(),
            Err(source) => Err(CredentialsError::File { path, source }),
        }
    }

    pub fn generate() -> Result<Self, CredentialsError> {
        let key = KeyPair::generate()?;
        let authority = authority_params().self_signed(&key)?.pem();
        let token = random_token().map_err(CredentialsError::Random)?;
        Ok(Self { token, authority, authority_key: key.serialize_pem(), port: None })
    }

    /// Only an authority, from its certificate and key as PEM.
    pub fn of_authority(authority: String, authority_key: String) -> Self {
        Self { token: String::new(), authority, authority_key, port: None }
    }

    pub fn authority_key(&self) -> &str {
        &self.authority_key
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// The authority's certificate, as PEM.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    pub fn last_port(&self) -> Option<u16> {
        self.port
    }

    /// A TLS configuration with a fresh certificate for the usual names and for `hosts`, names or addresses.
    pub fn tls(&self, hosts: &[String]) -> Result<Arc<ServerConfig>, CredentialsError> {
        let usual = SERVER_NAMES.into_iter().chain(["127.0.0.1", "::1"]).map(String::from);
        let mut params = CertificateParams::new(usual.chain(hosts.iter().cloned()).collect::<Vec<_>>())?;
        params.distinguished_name.push(DnType::CommonName, "setpoint");
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];

        let key = KeyPair::generate()?;
        let issuer = Issuer::new(authority_params(), KeyPair::from_pem(&self.authority_key)?);
        let certificate = params.signed_by(&key, &issuer)?;
        let mut config = ServerConfig::builder_with_provider(crate::tls::provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }

    /// Keeps the credentials and the port for next time.
    pub fn keep(&mut self, state: &Path, port: u16) -> Result<(), CredentialsError> {
        self.port = Some(port);
        let kept = serde_json::to_vec_pretty(self).expect("strings and a number are valid JSON");
        replace_privately(&state.join(FILE), &kept)
    }

    pub fn write_kubeconfig(&self, state: &Path, address: SocketAddr) -> Result<(), CredentialsError> {
        let text = format!(
            "apiVersion: v1
kind: Config
current-context: setpoint
clusters:
- name: setpoint
  cluster:
    server: https://{server}
    certificate-authority-data: {authority}
users:
- name: setpoint
  user:
    token: \"{token}\"
contexts:
- name: setpoint
  context:
    cluster: setpoint
    user: setpoint
    namespace: default
",
            server = reachable(address),
            authority = BASE64_STANDARD.encode(&self.authority),
            token = self.token,
        );
        replace_privately(&state.join("kubeconfig"), text.as_bytes())
    }
}

/// The next daemon in `state` gets a new token, authority and port.
pub fn forget_credentials(state: &Path) {
    _ = fs::remove_file(state.join(FILE));
}

/// 256 random bits, safe in a header and in a URL.
pub fn random_token() -> Result<String, getrandom::Error> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

/// Compares in a time that doesn't depend on where the two differ.
pub fn same_secret(given: &str, wanted: &str) -> bool {
    let difference = given.bytes().zip(wanted.bytes()).fold(0, |sum, (a, b)| sum | std::hint::black_box(a ^ b));
    given.len() == wanted.len() && difference == 0
}

/// Where a client on this machine finds a listener, which may be bound to every address.
pub fn reachable(address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => (Ipv4Addr::LOCALHOST, address.port()).into(),
        IpAddr::V6(ip) if ip.is_unspecified() => (Ipv6Addr::LOCALHOST, address.port()).into(),
        _ => address,
    }
}

fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "setpoint authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    params
}

/// Readers see the old content or the new, and nobody else sees either. What is already right is left alone, so that
/// a daemon can start again on a full disk.
fn replace_privately(path: &Path, content: &[u8]) -> Result<(), CredentialsError> {
    if fs::read(path).is_ok_and(|present| present == content) {
        return Ok(());
    }
    let draft = path.with_extension("new");
    let write = || {
        // A leftover draft may have wider permissions, which opening it again would keep.
        let _ = fs::remove_file(&draft);
        let mut file = fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        file.write_all(content)?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    write().map_err(|source| CredentialsError::File { path: path.to_owned(), source })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn credentials_and_port_are_the_same_next_time_and_private() {
        let state = tempfile::tempdir().unwrap();
        let mut first = Credentials::load(state.path()).unwrap();
        first.keep(state.path(), 4321).unwrap();
        first.write_kubeconfig(state.path(), "0.0.0.0:4321".parse().unwrap()).unwrap();

        let second = Credentials::load(state.path()).unwrap();
        assert_eq!((second.token(), second.authority()), (first.token(), first.authority()));
        assert_eq!(second.last_port(), Some(4321));
        assert!(fs::read_to_string(state.path().join("kubeconfig")).unwrap().contains("https://127.0.0.1:4321"));
        for entry in fs::read_dir(state.path()).unwrap() {
            assert_eq!(entry.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
        }
    }

    #[test]
    fn damaged_credentials_are_refused_and_left_alone() {
        let state = tempfile::tempdir().unwrap();
        fs::write(state.path().join(FILE), "{").unwrap();
        assert!(matches!(Credentials::load(state.path()), Err(CredentialsError::Damaged(_))));
        assert_eq!(fs::read_to_string(state.path().join(FILE)).unwrap(), "{");
    }

    #[test]
    fn a_prefix_of_a_secret_is_not_the_secret() {
        assert!(same_secret("abc", "abc"));
        assert!(!same_secret("ab", "abc") && !same_secret("", "abc") && !same_secret("abd", "abc"));
    }
}
