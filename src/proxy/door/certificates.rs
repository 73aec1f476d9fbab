//! The certificates in Secrets, and TLS that chooses among them by the name that a client asks for.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use foldhash::HashMap;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;

use super::table::Table;
use crate::object::{KindId, Object, ObjectKey};

/// A Secret's last good certificate, and what is wrong with its present one.
type Loaded = (Option<Arc<CertifiedKey>>, Option<String>);

/// By Secret, with the version that was read.
#[derive(Default)]
pub struct KeyCache(HashMap<ObjectKey, (u64, Loaded)>);

impl KeyCache {
    /// A Secret whose two files are replaced one after the other is wrong for a moment, so the last good one serves on.
    pub fn load(&mut self, secret: &Object, earlier: &Self) -> Loaded {
        let key = secret.key(KindId::SECRET);
        let loaded = match earlier.0.get(&key) {
            Some((version, loaded)) if *version == secret.version() => loaded.clone(),
            last => match certified_key(secret) {
                Ok(key) => (Some(Arc::new(key)), None),
                Err(why) => (last.and_then(|(_, (key, _))| key.clone()), Some(why)),
            },
        };
        self.0.insert(key, (secret.version(), loaded.clone()));
        loaded
    }
}

fn certified_key(secret: &Object) -> Result<CertifiedKey, String> {
    let pem = |key: &str| {
        let bytes = BASE64_STANDARD.decode(secret["data"][key].str()).unwrap_or_default();
        crate::textfile::decode(&bytes).map(|read| read.text).unwrap_or_default()
    };
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem("tls.crt").as_bytes()).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or("tls.crt holds no certificate in PEM")?;
    let key = PrivateKeyDer::from_pem_slice(pem("tls.key").as_bytes());
    let key = key.map_err(|_| "tls.key holds no private key in PEM, or one with a password")?;
    CertifiedKey::from_der(chain, key, &crate::tls::provider()).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => "tls.key is not the key of the first certificate in tls.crt".into(),
        other => other.to_string(),
    })
}

struct ByName(watch::Receiver<Option<Arc<Table>>>);

impl std::fmt::Debug for ByName {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("ByName")
    }
}

impl ResolvesServerCert for ByName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.borrow().as_ref()?.certificate(hello.server_name().unwrap_or_default()).cloned()
    }
}

pub fn server_config(tables: watch::Receiver<Option<Arc<Table>>>) -> Result<Arc<ServerConfig>, rustls::Error> {
    let config = ServerConfig::builder_with_provider(crate::tls::provider()).with_safe_default_protocol_versions()?;
    let mut config = config.with_no_client_auth().with_cert_resolver(Arc::new(ByName(tables)));
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config))
}
