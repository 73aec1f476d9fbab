//! The front door: serves Ingresses over HTTP and HTTPS. It listens only once an Ingress or a flag asks for that.
//!
//! `table` says where each request goes, and is made anew whenever the proxy works out its routes. `server` speaks to
//! clients, `forward` to Pods.

mod access_log;
mod certificates;
mod forward;
mod headers;
mod ingresses;
mod pages;
mod server;
mod table;
mod upstream;
mod websocket;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use self::access_log::AccessLog;
pub(super) use self::ingresses::{Ingresses, concerns_the_door};
use self::table::Table;
use super::routes::Frontend;
use super::{Proxy, threads};
use crate::linux::sockets::Protocol;
use crate::store::Store;

/// The table of the store's notes that has the ports that were chosen.
const NOTES: &str = "door";
/// Below those that Pods and Services are assigned, and that the kernel gives to outgoing connections.
const FREE_PORTS: std::ops::Range<u16> = 15_000..20_000;
/// For requests that are under way when the daemon stops.
const TIME_TO_FINISH: Duration = Duration::from_secs(30);

#[derive(Clone, Default, Debug)]
pub struct DoorSettings {
    pub plain: Option<SocketAddr>,
    pub secure: Option<SocketAddr>,
    pub access_log: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Scheme {
    Http,
    Https,
}

impl Scheme {
    fn name(self) -> &'static str {
        ["http", "https"][self as usize]
    }

    fn flag(self) -> &'static str {
        ["--ingress", "--ingress-tls"][self as usize]
    }
}

/// An address, and the task that accepts there.
type Listener = (SocketAddr, JoinHandle<()>);

pub struct Door {
    store: Store,
    settings: DoorSettings,
    /// `None` until the routes have been worked out once. Until then clients wait in the sockets' queues.
    table: watch::Sender<Option<Arc<Table>>>,
    /// By scheme.
    listeners: Mutex<[Option<Listener>; 2]>,
    is_stopping: watch::Sender<bool>,
    /// Each connection holds a receiver of one of these: the first if it came before the daemon began to stop.
    connections: [watch::Sender<()>; 2],
    access_log: Option<Arc<AccessLog>>,
}

impl Door {
    pub(super) fn new(store: &Store, settings: DoorSettings) -> io::Result<Arc<Self>> {
        let access_log = settings.access_log.as_deref().map(AccessLog::open).transpose()?;
        let (table, listeners, is_stopping, connections) = Default::default();
        Ok(Arc::new(Self { store: store.clone(), settings, table, listeners, is_stopping, connections, access_log }))
    }

    /// An address that is asked for is bound at once, so that a bad one stops the start.
    pub(super) fn open_as_asked(self: &Arc<Self>, proxy: &Proxy) -> io::Result<()> {
        let asked = [Scheme::Http, Scheme::Https].into_iter().filter(|scheme| self.asked(*scheme).is_some());
        asked.map(|scheme| self.open(proxy, scheme)).try_for_each(|opened| opened.map(drop))
    }

    fn asked(&self, scheme: Scheme) -> Option<SocketAddr> {
        let DoorSettings { plain, secure, .. } = self.settings;
        match scheme {
            Scheme::Http => plain,
            Scheme::Https => secure.or(plain.filter(|plain| plain.port() == 80).map(|plain| (plain.ip(), 443).into())),
        }
    }

    /// Listens, unless it does already, and says where.
    fn open(self: &Arc<Self>, proxy: &Proxy, scheme: Scheme) -> io::Result<SocketAddr> {
        let listener = &mut self.listeners.lock()[scheme as usize];
        if let Some((address, _)) = listener {
            return Ok(*address);
        }
        let listen = |address| proxy.sockets.listen(Frontend { address, protocol: Protocol::Tcp });
        let socket = match self.asked(scheme).filter(|asked| asked.port() != 0) {
            Some(address) => listen(address).map_err(|error| cannot_listen(proxy, scheme, address, &error))?,
            None => {
                let ip =
                    self.asked(scheme).or(self.settings.plain).map_or(IpAddr::from(Ipv4Addr::LOCALHOST), |it| it.ip());
                let last = self.store.note(NOTES, scheme.name()).map(|port| port.int() as u16);
                let mut ports = last.into_iter().chain((0..100).map(|_| fastrand::u16(FREE_PORTS)));
                let found = ports.find_map(|port| Some((port, listen((ip, port).into()).ok()?)));
                let (port, socket) = found.ok_or_else(|| io::Error::other(format!("no port is free on {ip}")))?;
                if let Some(last) = last.filter(|last| *last != port) {
                    tracing::warn!(
                        "port {last} is taken, so the front door has moved; choose a port with {}",
                        scheme.flag()
                    );
                }
                self.store.set_note(NOTES, scheme.name(), Some(port.into()));
                socket
            }
        };
        // A socket is polled by the runtime in which it was made.
        let runtime = threads::runtime()?;
        let _inside = runtime.enter();
        let socket = tokio::net::TcpListener::from_std(socket.into())?;
        let address = socket.local_addr()?;
        tracing::info!("the front door is at {}://{address}", scheme.name());
        *listener = Some((address, runtime.spawn(server::accept(self.clone(), socket, scheme, proxy.slots.share()))));
        Ok(address)
    }

    /// Lets the requests that are under way finish. It goes on accepting while it waits for those, so that a slow one
    /// holds up nobody else.
    pub(super) async fn finish(&self) {
        let deadline = Instant::now() + TIME_TO_FINISH;
        self.is_stopping.send_replace(true);
        _ = timeout_at(deadline, self.connections[0].closed()).await;
        let listeners = std::mem::take(&mut *self.listeners.lock());
        for (_, accepting) in listeners.into_iter().flatten() {
            accepting.abort();
            _ = accepting.await;
        }
        _ = timeout_at(deadline + Duration::from_secs(2), self.connections[1].closed()).await;
        self.flush_log();
    }

    pub(super) fn flush_log(&self) {
        self.access_log.iter().for_each(|log| log.flush());
    }
}

fn cannot_listen(proxy: &Proxy, scheme: Scheme, address: SocketAddr, error: &io::Error) -> io::Error {
    let why = match (error.kind(), proxy.holder_of(Protocol::Tcp, address.port())) {
        (io::ErrorKind::AddrInUse, Some(holder)) => holder,
        (io::ErrorKind::PermissionDenied, _) => {
            "this user may not; the unit that `setpoint service --system` prints allows it".into()
        }
        _ => error.to_string(),
    };
    io::Error::other(format!(
        "the front door cannot listen on {address}: {why}; or choose another with {}",
        scheme.flag()
    ))
}
