//! Serves the API.

use super::{Daemon, StartError, Stop};
use crate::api::Server;

/// Comes before the other parts, which tell Pods the API's address.
pub fn bind(daemon: &Daemon) -> Result<Server, StartError> {
    Server::bind(&daemon.settings.state, daemon.settings.listen, &daemon.store).map_err(StartError::new)
}

pub fn start(daemon: &mut Daemon, server: Server) -> Result<Stop, StartError> {
    let address = server.address();
    let task = server.serve(daemon.pods.clone(), std::mem::take(&mut daemon.endpoints)).map_err(StartError::new)?;
    let kubeconfig = daemon.settings.state.join("kubeconfig");
    tracing::info!("serving https://{address}; for kubectl, set KUBECONFIG={}", kubeconfig.display());
    Ok(Box::pin(async move {
        task.abort();
        drop(task.await);
    }))
}
