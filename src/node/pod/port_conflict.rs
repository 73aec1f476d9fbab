//! A host process that fails because its port is taken: says who has the port, or has the proxy give it up.
//!
//! Giving a port up moves every Service that has it. So that happens only for a program that the kernel showed to
//! bind the port on every address, and never on the strength of its output.

use std::net::Ipv4Addr;

use super::Pod;
use crate::linux::shortage;
use crate::linux::sockets::{self, Listener, Protocol, listening_on};
use crate::node::port_conflicts::Finding;
use crate::node::run::Run;
use crate::object::Value;
use crate::proxy::protocol_of;

/// The sockets on a port: those of the daemon itself, and those of other programs.
fn listeners(protocol: Protocol, port: u16) -> (Vec<Listener>, Vec<Listener>) {
    let all = listening_on(protocol, port);
    if all.is_empty() {
        return Default::default();
    }
    let ours = sockets::inodes([rustix::process::getpid()]).unwrap_or_default();
    all.into_iter().partition(|listener| ours.contains(&listener.inode))
}

/// Looks for a conflict behind the failure of a host process. `bound` has the ports that it was seen to listen on.
pub async fn explain(pod: &Pod, container: &Value, run: &Run, bound: &[(Protocol, u16)]) {
    let (mut is_suspected, mut confirmed) = (false, Vec::new());
    // A program may ignore an assigned port, and want the declared one, unless it has been seen to take the first.
    let numbers = |port: &Value| {
        let declared = port["containerPort"].int() as u16;
        let real = pod.network.ports().real(declared);
        [real].into_iter().chain((real != declared && bound.is_empty()).then_some(declared))
    };
    for (port, number) in container["ports"]
        .items()
        .iter()
        .flat_map(|port| numbers(port).map(move |number| (port, number)))
        .collect::<Vec<_>>()
    {
        let is_guess = number != pod.network.ports().real(number);
        let Some(protocol) = protocol_of(port).filter(|protocol| !bound.contains(&(*protocol, number))) else {
            continue;
        };
        let ((ours, others), record) = shortage::outlast(|| (listeners(protocol, number), run.record())).await;
        let wants_every_address = record.wildcard_ports.contains(&number);
        let is_in_the_way = |other: &Listener| {
            wants_every_address
                || !is_guess && (other.address.ip().is_unspecified() || other.address.ip() == Ipv4Addr::LOCALHOST)
        };
        if others.iter().any(is_in_the_way) {
            let Some(holder) = pod.node.proxy.holder_of(protocol, number) else { continue };
            let remedy =
                "Have each program bind $HOST, or annotate the Pod with `setpoint.local/port: assigned` and bind $PORT";
            pod.warn("PortInUse", &format!("Port {number} is taken: {holder}. {remedy}"));
        } else if wants_every_address && !ours.is_empty() {
            confirmed.push((protocol, number));
        } else {
            is_suspected |= !ours.is_empty() || !others.is_empty();
        }
    }
    if is_suspected || !confirmed.is_empty() {
        let finding = if confirmed.is_empty() { Finding::Suspected } else { Finding::Confirmed(confirmed) };
        pod.node.port_conflicts.note(&pod.object(), container["name"].str(), finding);
    }
}

/// Acts on what `explain` found, just before the next run. Says whether that run's calls to `bind` are to be watched.
pub async fn prepare(pod: &Pod, container: &str) -> bool {
    let finding = pod.node.port_conflicts.take(&pod.object(), container);
    if let Some(Finding::Confirmed(ports)) = &finding {
        for (protocol, number) in ports.iter().copied() {
            let (ours, others) = listeners(protocol, number);
            if !ours.is_empty() && others.is_empty() {
                pod.node.proxy.yield_port(number, &pod.uid).await;
                let message = format!("The Service proxy gave up port {number}, which this Pod binds on every address");
                pod.event("PortYielded", &message);
            }
        }
    }
    finding == Some(Finding::Suspected)
}
