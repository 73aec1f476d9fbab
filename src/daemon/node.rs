//! Makes this machine a Node.

use super::{Daemon, Interrupts, StartError, Stop};
use crate::node::{Agent, Settings, running_pods};

pub fn start(daemon: &mut Daemon) -> Result<Stop, StartError> {
    let manifests = &daemon.settings.manifests;
    let settings = Settings {
        state: daemon.settings.state.clone(),
        project: manifests.parent().unwrap_or(manifests).to_owned(),
        declaring: daemon.declaring.clone(),
        door: daemon.settings.door.clone(),
        keeps_pods: daemon.settings.keep_pods,
    };
    let agent = Agent::start(&daemon.store, settings).map_err(StartError::new)?;
    daemon.pods = Some(agent.pod_handler());
    daemon.endpoints.extend(agent.endpoints());
    if daemon.settings.keep_pods {
        let state = daemon.settings.state.clone();
        return Ok(Box::pin(async move {
            agent.leave_pods().await;
            match running_pods(&state) {
                0 => {}
                1 => tracing::info!("1 Pod keeps running; `setpoint down` stops it"),
                count => tracing::info!("{count} Pods keep running; `setpoint down` stops them"),
            }
        }));
    }
    Ok(Box::pin(agent.stop_pods(async {
        let Ok(mut interrupts) = Interrupts::listen().map(Interrupts::without_hangup) else {
            return std::future::pending().await;
        };
        if tokio::time::timeout(std::time::Duration::from_secs(3), interrupts.next()).await.is_err() {
            tracing::info!("waiting for Pods to end; interrupt again to kill them");
            interrupts.next().await;
        }
    })))
}
