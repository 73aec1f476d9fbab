//! Keeps the proxy's listeners in step with Services, EndpointSlices and Pods.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until};

use super::door::{Ingresses, concerns_the_door};
use super::pods::PodView;
use super::route::Route;
use super::routes::{Frontend, LocalPod, LocalPods, RoutingTable, poll_interval};
use super::{Proxy, tcp, threads, udp};
use crate::linux::shortage;
use crate::linux::sockets::Protocol;
use crate::object::{KindId, Object, Uid};
use crate::store::Change;

const TRY_AGAIN: Duration = Duration::from_secs(2);

struct Listener {
    route: watch::Sender<Arc<Route>>,
    /// Accepts clients, and owns the socket.
    task: JoinHandle<()>,
    /// A listener that has lost its backends stays open until then, in case their successors are about to be listed.
    closes_at: Option<Instant>,
}

struct Listeners<'a> {
    proxy: &'a Proxy,
    pods: LocalPods,
    open: BTreeMap<Frontend, Listener>,
    /// The frontends on which listening has failed, each with the time of the first failure.
    failing: BTreeMap<Frontend, Instant>,
    /// The Pods whose listeners are polled for, each with the time at which that began.
    awaited: HashMap<Uid, Instant>,
    ingresses: Ingresses,
}

pub async fn follow(proxy: &Proxy) {
    let node = proxy.node_name.clone();
    let feed = proxy.store.feed_where(move |change| match change.key.kind {
        KindId::POD => change.object()["spec"]["nodeName"] == node.as_str(),
        kind => kind == KindId::SERVICE || kind == KindId::ENDPOINT_SLICE || concerns_the_door(change),
    });
    let (pods, open, failing, awaited, ingresses) = Default::default();
    let mut listeners = Listeners { proxy, pods, open, failing, awaited, ingresses };
    let (mut due, mut is_stale) = (None, true);
    while !*proxy.is_leaving.borrow() {
        let began = Instant::now();
        for change in feed.drain() {
            is_stale |= listeners.observe(&change);
        }
        if is_stale || due.is_some_and(|due| due <= began) {
            due = listeners.sync().await.map(|pause| Instant::now() + pause);
            proxy.synced.send_replace(());
            // However many changes come, routing takes at most a fifth of a core.
            sleep((began.elapsed() * 4).min(Duration::from_millis(200))).await;
        }
        is_stale = tokio::select! {
            () = feed.ready() => false,
            () = proxy.sync_wanted.notified() => true,
            () = sleep_until(due.unwrap_or(began)), if due.is_some() => true,
        };
    }
}

impl Listeners<'_> {
    /// Says whether the change may alter a route.
    fn observe(&mut self, change: &Change) -> bool {
        match (change.key.kind, &change.new) {
            (KindId::POD, Some(pod)) => {
                let (uid, view) = (pod.metadata()["uid"].text(), PodView::of(pod));
                let has_changed = self.pods.get(&uid).is_none_or(|known| known.view != view);
                self.pods.insert(uid, LocalPod { object: pod.clone(), view });
                return has_changed;
            }
            (KindId::POD, None) => drop(self.pods.remove(change.object().uid())),
            (KindId::SERVICE, Some(new)) if change.old.as_ref().is_none_or(|old| old["spec"] != new["spec"]) => {
                warn_of_unsupported_fields(self.proxy, new);
            }
            (KindId::SERVICE, None) => self.proxy.forget_checked_ports(change.object()),
            _ => {}
        }
        true
    }

    /// Opens, updates and closes listeners. Says when to do so again if nothing changes.
    async fn sync(&mut self) -> Option<Duration> {
        // Without descriptors every Pod would seem not to listen, and its Service's listener would be closed.
        let routing = shortage::outlast(|| RoutingTable::build(self.proxy, &self.pods)).await;
        self.ingresses.sync(self.proxy, &routing);
        let RoutingTable { mut routes, mut awaited, .. } = routing;
        let yielded = self.proxy.yielded_ports();
        routes.retain(|frontend, _| !yielded.contains_key(&frontend.address.port()));

        let now = Instant::now();
        let mut expired = Vec::new();
        for (frontend, listener) in self.open.iter_mut().filter(|(frontend, _)| !routes.contains_key(frontend)) {
            let had_backends = listener.closes_at.is_none();
            if *listener.closes_at.get_or_insert(now + tcp::WAIT_FOR_BACKEND) <= now
                || yielded.contains_key(&frontend.address.port())
            {
                expired.push(*frontend);
            } else if had_backends {
                listener.route.send_replace(Arc::default());
            }
        }
        for (frontend, listener) in expired.iter().filter_map(|frontend| self.open.remove_entry(frontend)) {
            listener.task.abort();
            let _ = listener.task.await;
            self.proxy.sockets.close(frontend);
        }

        self.failing.retain(|frontend, _| routes.contains_key(frontend));
        for (frontend, route) in routes {
            match self.open.get_mut(&frontend) {
                Some(listener) => {
                    listener.closes_at = None;
                    listener.route.send_modify(|held| *held = Arc::new(route.after(held)));
                }
                None => self.open(frontend, Arc::new(route)),
            }
        }
        let unclaimed = self.proxy.sockets.close_unclaimed(|port| yielded.contains_key(&port));
        awaited.extend(yielded.into_values());
        let since = |pod: &Uid| self.awaited.get(pod).copied().unwrap_or(now);
        self.awaited = awaited.iter().map(|pod| (pod.clone(), since(pod))).collect();

        let closings = self.open.values().filter_map(|listener| Some(listener.closes_at? - now));
        let polls = self.awaited.values().copied().map(poll_interval);
        closings.chain(polls).chain(unclaimed).chain((!self.failing.is_empty()).then_some(TRY_AGAIN)).min()
    }

    fn open(&mut self, frontend: Frontend, route: Arc<Route>) {
        let (sender, receiver) = watch::channel(route.clone());
        let error = match listen(self.proxy, frontend, receiver) {
            Ok(task) => {
                self.failing.remove(&frontend);
                return drop(self.open.insert(frontend, Listener { route: sender, task, closes_at: None }));
            }
            // The port is not at fault, so the Service must not move.
            Err(error) if shortage::is_cause_of(&error) => {
                self.failing.insert(frontend, Instant::now());
                return;
            }
            Err(error) => error,
        };
        // Whatever is in the way may be a Pod that is just ending, so only the second failure counts.
        let since = *self.failing.entry(frontend).or_insert_with(Instant::now);
        let Some(owner) = route.owner.as_ref().filter(|_| (TRY_AGAIN..TRY_AGAIN * 2).contains(&since.elapsed())) else {
            return;
        };
        let Frontend { address, protocol } = frontend;
        let holder = self.proxy.holder_of(protocol, address.port());
        let cause = holder.filter(|_| error.kind() == io::ErrorKind::AddrInUse).unwrap_or_else(|| error.to_string());
        match route.movable_port {
            Some(wanted) => self.proxy.move_port(owner, wanted, address.port(), &cause),
            None => {
                let message = format!("Cannot listen on {address}: {cause}. Free the port or choose another");
                self.proxy.warn(owner, "PortInUse", &message);
            }
        }
    }
}

fn warn_of_unsupported_fields(proxy: &Proxy, service: &Object) {
    let spec = &service["spec"];
    if !spec["ports"].item_with("protocol", "SCTP").is_null() {
        proxy.warn(service, "NotSupported", "Ports with protocol SCTP are not proxied");
    }
    if !spec["externalIPs"].is_empty() {
        proxy.warn(service, "NotSupported", "externalIPs are not listened on; use type NodePort or LoadBalancer");
    }
}

fn listen(proxy: &Proxy, frontend: Frontend, route: watch::Receiver<Arc<Route>>) -> io::Result<JoinHandle<()>> {
    let (runtime, socket, share) = (threads::runtime()?, proxy.sockets.listen(frontend)?, proxy.slots.share());
    // A socket is polled by the runtime in which it was made.
    let _inside = runtime.enter();
    if frontend.protocol == Protocol::Udp {
        return Ok(runtime.spawn(udp::serve(UdpSocket::from_std(socket.into())?, route, share)));
    }
    let handover = tcp::Handover { is_due: proxy.is_leaving.subscribe(), to: proxy.sockets.clone() };
    Ok(runtime.spawn(tcp::accept(TcpListener::from_std(socket.into())?, route, share, handover)))
}
