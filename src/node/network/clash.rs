//! Two programs that want one port: says who has it and what to do, and gets the proxy out of the way if it is the one.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::routes::{Plan, protocol_of};
use super::sockets::{self, Protocol};
use crate::node::{Node, Pod, logs, procfs};
use crate::object::Value;

/// How long the proxy waits for a Pod to take the port that it gave up.
const YIELD_FOR: Duration = Duration::from_secs(20);

/// Says who listens on a port, as in "redis-server (process 12) listens on 0.0.0.0:6379".
pub(super) fn holder_of(node: &Node, protocol: Protocol, port: u16) -> Option<String> {
    let listeners = node.network.listeners.on(protocol, port);
    let listener = listeners.iter().max_by_key(|listener| listener.address.ip().is_unspecified())?;
    let who = sockets::holder(listener.inode).map(|process| {
        match node.all_pods().into_iter().find(|pod| pod.processes().contains(&process)) {
            Some(pod) => pod.key.to_string(),
            None => format!("{} (process {})", procfs::name(process).unwrap_or_default(), process.as_raw_nonzero()),
        }
    });
    Some(format!("{} listens on {}", who.as_deref().unwrap_or("another user's program"), listener.address))
}

/// Looks for a clash behind the failure of a host process.
pub async fn explain(pod: &Arc<Pod>, container: &Value, run_folder: &Path) {
    let network = &pod.node.network;
    for port in container["ports"].items() {
        let Some(protocol) = protocol_of(port) else { continue };
        let number = pod.network.real_port(port["containerPort"].int() as u16);
        let listeners = network.listeners.on(protocol, number);
        if listeners.is_empty() {
            continue;
        }
        let last_words = logs::last_words(run_folder).to_lowercase();
        let says_so = ["in use", "eaddrinuse", "addrinuse"].iter().any(|phrase| last_words.contains(phrase));
        let ours = sockets::inodes([rustix::process::getpid()]).unwrap_or_default();
        if says_so && listeners.iter().all(|listener| ours.contains(&listener.inode)) {
            let mut passes = network.rerouted.subscribe();
            network.yielded_ports.lock().insert(number, (Arc::downgrade(pod), Instant::now() + YIELD_FOR));
            // The pass that is under way may have missed this, but not the one after it.
            for _ in 0..2 {
                pod.reroute();
                let _ = passes.changed().await;
            }
            pod.event(
                "PortYielded",
                &format!("The Service proxy gave up port {number}, which this Pod binds on every address"),
            );
        } else if (says_so || listeners.iter().any(|listener| listener.address.ip().is_unspecified()))
            && let Some(holder) = holder_of(&pod.node, protocol, number)
        {
            let remedy =
                "Have each program bind $HOST, or annotate the Pod with `setpoint.local/port: assigned` and bind $PORT";
            pod.warn("PortInUse", &format!("Port {number} is taken: {holder}. {remedy}"));
        }
    }
}

/// The ports that the proxy must leave alone for now.
pub(super) fn yielded_ports(node: &Node, plan: &mut Plan) -> Vec<u16> {
    let mut yielded = node.network.yielded_ports.lock();
    yielded.retain(|port, (pod, until)| {
        let has_it =
            |pod: &Pod| [Protocol::Tcp, Protocol::Udp].iter().any(|protocol| pod.binding(*protocol, *port).is_found());
        let waiting = pod.upgrade().filter(|pod| Instant::now() < *until && !has_it(pod));
        waiting.inspect(|pod| plan.look_again_for(pod)).is_some()
    });
    yielded.keys().copied().collect()
}
