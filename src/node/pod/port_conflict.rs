//! A host process that fails because its port is taken: says who has the port, or has the proxy give it up.

use std::path::Path;

use super::Pod;
use crate::linux::sockets::{self, listening_on};
use crate::node::logs;
use crate::object::Value;
use crate::proxy::protocol_of;

/// Looks for a conflict behind the failure of a host process.
pub async fn explain(pod: &Pod, container: &Value, run_folder: &Path) {
    for port in container["ports"].items() {
        let Some(protocol) = protocol_of(port) else { continue };
        let number = pod.network.ports().real(port["containerPort"].int() as u16);
        let listeners = listening_on(protocol, number);
        if listeners.is_empty() {
            continue;
        }
        let output = logs::tail(run_folder).to_lowercase();
        let says_so = ["in use", "eaddrinuse", "addrinuse"].iter().any(|phrase| output.contains(phrase));
        let ours = sockets::inodes([rustix::process::getpid()]).unwrap_or_default();
        if says_so && listeners.iter().all(|listener| ours.contains(&listener.inode)) {
            pod.node.proxy.yield_port(number, &pod.uid).await;
            pod.event(
                "PortYielded",
                &format!("The Service proxy gave up port {number}, which this Pod binds on every address"),
            );
        } else if (says_so || listeners.iter().any(|listener| listener.address.ip().is_unspecified()))
            && let Some(holder) = pod.node.proxy.holder_of(protocol, number)
        {
            let remedy =
                "Have each program bind $HOST, or annotate the Pod with `setpoint.local/port: assigned` and bind $PORT";
            pod.warn("PortInUse", &format!("Port {number} is taken: {holder}. {remedy}"));
        }
    }
}
