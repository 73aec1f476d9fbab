//! One Pod's place in the network: its address, its assigned port and its hosts file.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Network;
use super::hosts::{self, HostsFile};
use crate::kinds::pod::is_finished;
use crate::linux::sockets::{Protocol, listening_on};
use crate::node::events::{Recorder, WRITER};
use crate::node::runtime::PORT_ANNOTATION;
use crate::object::{KindId, Object};
use crate::proxy::{self, ASSIGNED_PORT, Connections, PortMap};
use crate::store::Subresource;

/// Above the ports that Services move to, and below node ports and those that the kernel hands out.
const ASSIGNABLE: std::ops::Range<u16> = 22_000..30_000;

pub struct Attachment {
    address: OnceLock<Ipv4Addr>,
    /// The free port that the Pod was given in place of `first_port`, if it asked for one.
    assigned_port: OnceLock<u16>,
    first_port: Option<u16>,
    /// Its program has passed over the assigned port, and listens on `first_port`.
    has_fixed_port: AtomicBool,
    /// It has a network namespace, because it runs an image.
    pub has_own_network: bool,
    hosts: Mutex<Option<Arc<HostsFile>>>,
    /// The proxy's connections to the Pod.
    connections: Arc<Connections>,
}

/// The name that a Pod has for itself.
pub fn host_name(pod: &Object) -> String {
    let name = pod["spec"]["hostname"].as_str().unwrap_or(pod.name());
    name[..name.floor_char_boundary(63)].trim_end_matches(['-', '.']).to_owned()
}

impl Attachment {
    /// Unspecified until the Pod has one.
    pub fn address(&self) -> Ipv4Addr {
        self.address.get().copied().unwrap_or(Ipv4Addr::UNSPECIFIED)
    }

    pub fn ports(&self) -> PortMap {
        let fixed = self.first_port.filter(|_| self.has_fixed_port.load(Ordering::Relaxed));
        PortMap { first: self.first_port, assigned: fixed.or(self.assigned_port.get().copied()) }
    }

    pub fn hosts_file(&self) -> Option<PathBuf> {
        Some(self.hosts.lock().as_ref()?.path.clone())
    }

    /// No new connections are routed to the Pod from now on.
    pub fn close(&self) {
        self.connections.close();
    }

    /// Waits for the proxy's connections to the Pod to finish or move, for at most half the time that is left.
    pub async fn drain(&self, deadline: Instant) {
        self.connections.drain(deadline.saturating_duration_since(Instant::now()) / 2).await;
    }
}

impl Network {
    /// Takes back the address and the port that an earlier daemon gave the Pod.
    pub fn recover(&self, pod: &Object) -> Attachment {
        let ports = PortMap::of(pod);
        let attachment = Attachment {
            address: OnceLock::new(),
            assigned_port: OnceLock::new(),
            first_port: ports.first,
            has_fixed_port: false.into(),
            has_own_network: proxy::has_own_network(pod),
            hosts: Mutex::default(),
            connections: self.proxy.connections_to(&pod.metadata()["uid"].text()),
        };
        let mut leases = self.leases.lock();
        let address =
            pod["status"]["podIP"].str().parse().ok().filter(|address| self.store.network().pods.contains(address));
        if let Some(address) = address.filter(|address| !is_finished(pod) && leases.addresses.insert(*address)) {
            attachment.address.get_or_init(|| address);
            leases.latest = leases.latest.max(Some(address));
            if let Some(port) = ports.assigned {
                leases.ports.insert(*attachment.assigned_port.get_or_init(|| port));
            }
        }
        attachment
    }

    /// Gives the Pod what it still lacks of an address, an assigned port and a hosts file. `folder` is the Pod's own.
    pub fn attach(
        &self,
        attachment: &Attachment,
        pod: &Object,
        folder: &Path,
        events: &Recorder,
    ) -> Result<(), String> {
        if attachment.address.get().is_none() {
            let address = self.lease_address().ok_or("every Pod address is taken")?;
            attachment.address.get_or_init(|| address);
        }
        match pod.annotation(PORT_ANNOTATION) {
            Some("assigned") if !attachment.has_own_network && attachment.assigned_port.get().is_none() => {
                let port = self.lease_port(pod)?;
                attachment.assigned_port.get_or_init(|| port);
            }
            Some("assigned") | None => {}
            Some(other) => {
                let message = format!("{PORT_ANNOTATION} is {other:?}, but can only be \"assigned\"");
                events.warn_once(pod, "InvalidAnnotation", &message);
            }
        }
        let mut hosts = attachment.hosts.lock();
        if hosts.is_none() && pod["spec"]["dnsPolicy"] != "Default" {
            let file = self.hosts.file_for(pod, attachment, folder);
            *hosts = Some(file.map_err(|error| format!("cannot write the Pod's hosts file: {error}"))?);
        }
        Ok(())
    }

    fn lease_address(&self) -> Option<Ipv4Addr> {
        let (range, mut leases) = (self.store.network().pods, self.leases.lock());
        let next = leases.latest.map_or(range.network(), |latest| Ipv4Addr::from_bits(latest.to_bits() + 1));
        let later = ipnet::Ipv4AddrRange::new(next, range.broadcast());
        let is_plain = |address: &Ipv4Addr| !matches!(address.octets()[3], 0 | 255);
        let address =
            later.chain(range.hosts()).filter(is_plain).find(|address| !leases.addresses.contains(address))?;
        leases.addresses.insert(address);
        leases.latest = Some(address);
        leases.latest
    }

    /// Picks a free port, and notes it on the Pod for the proxy and for later daemons.
    fn lease_port(&self, pod: &Object) -> Result<u16, String> {
        let mut leases = self.leases.lock();
        let mut candidates = std::iter::repeat_with(|| fastrand::u16(ASSIGNABLE)).take(ASSIGNABLE.len());
        let is_free = |port: &u16| !leases.ports.contains(port) && listening_on(Protocol::Tcp, *port).is_empty();
        let port = candidates.find(is_free).ok_or("there is no free port to assign")?;
        self.note_port(pod, port)?;
        leases.ports.insert(port);
        Ok(port)
    }

    fn note_port(&self, pod: &Object, port: u16) -> Result<(), String> {
        let annotate = |stored: &mut Object| {
            if stored.uid() == pod.uid() {
                stored.metadata_mut().child("annotations").set(ASSIGNED_PORT, port.to_string());
            }
        };
        let outcome = self.store.update(&pod.key(KindId::POD), Subresource::None, WRITER, annotate);
        outcome.map(drop).map_err(|refusal| refusal.to_string())
    }

    /// From now on the port that the Pod declares is its real one.
    pub fn accept_fixed_port(&self, attachment: &Attachment, pod: &Object) {
        if attachment.first_port.is_some_and(|port| self.note_port(pod, port).is_ok()) {
            attachment.has_fixed_port.store(true, Ordering::Relaxed);
        }
    }

    /// Frees all that `attach` gave.
    pub fn detach(&self, attachment: &Attachment) {
        attachment.close();
        let mut leases = self.leases.lock();
        leases.addresses.remove(&attachment.address());
        attachment.assigned_port.get().map(|port| leases.ports.remove(port));
        drop(leases);
        *attachment.hosts.lock() = None;
    }

    /// The API's host and port, as this Pod reaches them.
    pub fn api_address(&self, attachment: &Attachment) -> Option<(String, String)> {
        let address = self.store.note("api", "address")?;
        let (host, port) = address.str().rsplit_once(':')?;
        let host = if attachment.has_own_network { hosts::API } else { host.trim_matches(['[', ']']) };
        Some((host.to_owned(), port.to_owned()))
    }
}
