//! Starting the API: first its address and authority, which other parts need to know, and later the serving.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::task::JoinHandle;

use super::credentials::{Credentials, CredentialsError, reachable};
use super::{Api, listener};
use crate::handlers::{Endpoint, PodHandler};
use crate::object::KindId;
use crate::store::{Op, Store, Write};

const ROOT_CERTIFICATE: &str = "kube-root-ca.crt";

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address}: {source}; choose another address with --listen")]
    Listen { address: String, source: io::Error },
    #[error(transparent)]
    Credentials(#[from] CredentialsError),
}

/// Bound, but not yet answering.
pub struct Server {
    state: PathBuf,
    store: Store,
    credentials: Credentials,
    listener: TcpListener,
    address: SocketAddr,
}

impl Server {
    pub fn bind(state: &Path, asked: Option<SocketAddr>, store: &Store) -> Result<Self, StartError> {
        let mut credentials = Credentials::load(state)?;
        let failed =
            |source| StartError::Listen { address: asked.map_or("loopback".into(), |at| at.to_string()), source };
        let listener = listener::bind(asked, credentials.last_port()).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        credentials.keep(state, address.port())?;
        let server = Self { state: state.to_owned(), store: store.clone(), credentials, listener, address };
        server.announce();
        Ok(server)
    }

    /// Where a client on this machine connects.
    pub fn address(&self) -> SocketAddr {
        reachable(self.address)
    }

    /// Leaves what Pods need to reach the API where the node agent and the ServiceAccount controller look for it.
    fn announce(&self) {
        let authority = self.credentials.authority();
        self.store.set_note("api", "ca.crt", Some(authority.into()));
        self.store.set_note("api", "address", Some(self.address().to_string().into()));
        let config = map! { "data": { "ca.crt": authority } };
        let op = Op::Apply { config, force: true };
        let kind = self.store.kind(KindId::CONFIG_MAP);
        let written =
            kind.and_then(|kind| self.store.write(Write::new(kind, "kube-system", ROOT_CERTIFICATE, op, "api")));
        if let Err(refusal) = written {
            tracing::warn!("cannot publish {ROOT_CERTIFICATE}: {refusal}");
        }
    }

    /// Writes the kubeconfig and answers requests until the task is aborted.
    pub fn serve(
        self,
        pods: Option<Arc<dyn PodHandler>>,
        endpoints: Vec<Endpoint>,
    ) -> Result<JoinHandle<()>, StartError> {
        let mut hosts = vec![self.address().ip().to_string()];
        hosts.extend(self.store.network().services.hosts().next().map(|first| first.to_string()));
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        hosts.extend(Some(machine).filter(|name| name.is_ascii() && !name.is_empty()));
        let tls = self.credentials.tls(&hosts)?;
        let listener = tokio::net::TcpListener::from_std(self.listener)
            .map_err(|source| StartError::Listen { address: self.address.to_string(), source })?;
        let token = self.credentials.token().to_owned();
        let turns = Arc::new(tokio::sync::Semaphore::new(super::MOST_WRITES_AT_ONCE));
        let api = Api { store: self.store, token, pods, endpoints, encodings: Default::default(), turns };
        self.credentials.write_kubeconfig(&self.state, self.address)?;
        let api = Arc::new(api);
        Ok(tokio::spawn(listener::serve(listener, tls, move |request| api.clone().answer(request))))
    }
}
