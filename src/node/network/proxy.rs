//! Keeps the proxy's listeners and the hosts files in step with Services, EndpointSlices and Pods.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpSocket, UdpSocket};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::routes::{Door, Plan, Route};
use super::sockets::Protocol;
use super::{clash, datagrams, ports, relay};
use crate::node::Node;
use crate::object::{KindId, Object};

const TRY_AGAIN: Duration = Duration::from_secs(2);

struct Open {
    route: watch::Sender<Arc<Route>>,
    task: JoinHandle<()>,
    /// A door that has lost its backends stays open for a moment, in case their successors are about to be listed.
    closes_at: Option<Instant>,
}

struct Proxy {
    node: Arc<Node>,
    open: BTreeMap<Door, Open>,
    /// The doors that could not be opened, and since when.
    stuck: BTreeMap<Door, Instant>,
}

pub(in crate::node) async fn serve(node: Arc<Node>) {
    let feed = node.store.feed(&[KindId::SERVICE, KindId::ENDPOINT_SLICE]);
    let mut proxy = Proxy { node: node.clone(), open: BTreeMap::new(), stuck: BTreeMap::new() };
    loop {
        let began = Instant::now();
        let changes = feed.drain();
        for change in changes.iter().filter(|change| change.key.kind == KindId::SERVICE) {
            match &change.new {
                Some(service) if change.old.as_ref().is_none_or(|old| old["spec"] != service["spec"]) => {
                    warn_of_limits(&node, service)
                }
                Some(_) => {}
                None => ports::forget(&node, change.object()),
            }
        }
        if !changes.is_empty() {
            node.network.names.refresh(&node);
        }
        let pause = proxy.pass().await;
        node.network.rerouted.send_replace(());
        // However many changes come, routing takes at most a fifth of a core.
        tokio::time::sleep((began.elapsed() * 4).min(Duration::from_millis(200))).await;
        tokio::select! {
            () = feed.ready() => {}
            () = node.network.reroute.notified() => {}
            () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
        }
    }
}

fn warn_of_limits(node: &Node, service: &Object) {
    let spec = &service["spec"];
    let has_sctp = !spec["ports"].item_with("protocol", "SCTP").is_null();
    let is_outside_name = spec["type"] == "ExternalName" && super::names::external_address(node, service).is_none();
    for (applies, message) in [
        (has_sctp, "Ports with protocol SCTP are not proxied"),
        (!spec["externalIPs"].is_empty(), "externalIPs are not listened on; use type NodePort or LoadBalancer"),
        (
            is_outside_name,
            "Pods find Services in a hosts file, which has no aliases; have them use the externalName itself",
        ),
    ] {
        if applies {
            node.warn(service, "NotSupported", message);
        }
    }
}

impl Proxy {
    /// Says when to come back if nothing changes.
    async fn pass(&mut self) -> Option<Duration> {
        let mut plan = Plan::make(&self.node);
        let yielded = clash::yielded_ports(&self.node, &mut plan);
        plan.doors.retain(|door, _| !yielded.contains(&door.address.port()));

        let now = Instant::now();
        let mut expired = Vec::new();
        for (door, open) in self.open.iter_mut().filter(|(door, _)| !plan.doors.contains_key(door)) {
            let had_backends = open.closes_at.is_none();
            if *open.closes_at.get_or_insert(now + relay::WAIT_FOR_BACKEND) <= now
                || yielded.contains(&door.address.port())
            {
                expired.push(*door);
            } else if had_backends {
                open.route.send_replace(Arc::default());
            }
        }
        for open in expired.iter().filter_map(|door| self.open.remove(door)) {
            open.task.abort();
            let _ = open.task.await;
        }

        self.stuck.retain(|door, _| plan.doors.contains_key(door));
        for (door, route) in plan.doors {
            match self.open.get_mut(&door) {
                Some(open) => {
                    open.closes_at = None;
                    open.route.send_modify(|held| *held = Arc::new(route.after(held)));
                }
                None => self.open_door(door, Arc::new(route)),
            }
        }
        let closings = self.open.values().filter_map(|open| Some(open.closes_at? - now));
        closings.chain(plan.look_again).chain((!self.stuck.is_empty()).then_some(TRY_AGAIN)).min()
    }

    fn open_door(&mut self, door: Door, route: Arc<Route>) {
        let (sender, receiver) = watch::channel(route.clone());
        let error = match listen(door, receiver) {
            Ok(task) => {
                self.stuck.remove(&door);
                return drop(self.open.insert(door, Open { route: sender, task, closes_at: None }));
            }
            Err(error) => error,
        };
        // Whatever is in the way may be a Pod that is just ending, so it gets one more chance.
        let since = *self.stuck.entry(door).or_insert_with(Instant::now);
        let Some(owner) = route.owner.as_ref().filter(|_| (TRY_AGAIN..TRY_AGAIN * 2).contains(&since.elapsed())) else {
            return;
        };
        let holder = clash::holder_of(&self.node, door.protocol, door.address.port());
        let cause = holder.filter(|_| error.kind() == io::ErrorKind::AddrInUse).unwrap_or_else(|| error.to_string());
        match route.movable_port {
            Some(wanted) => ports::move_away(&self.node, owner, wanted, door.address.port(), &cause),
            None => self.node.warn(
                owner,
                "PortInUse",
                &format!("Cannot listen on {}: {cause}. Free the port or choose another", door.address),
            ),
        }
    }
}

fn listen(door: Door, route: watch::Receiver<Arc<Route>>) -> io::Result<JoinHandle<()>> {
    if door.protocol == Protocol::Udp {
        let socket = std::net::UdpSocket::bind(door.address)?;
        socket.set_nonblocking(true)?;
        return Ok(tokio::spawn(datagrams::serve(UdpSocket::from_std(socket)?, route)));
    }
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(door.address)?;
    Ok(tokio::spawn(relay::accept(socket.listen(4096)?, route)))
}
