//! Connects to a Pod where it really listens: on the machine's network, or from inside its own.
//!
//! A host process is free to ignore the address that it was given, so the kernel's table of listeners decides.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;

use tokio::net::{TcpSocket, TcpStream, UdpSocket};

use super::Pod;
use crate::linux::shortage;
use crate::linux::sockets::{self, Protocol, listening_on};
use crate::proxy::{self, Binding};

impl Pod {
    /// Gives the real ports on which the Pod had been seen to listen.
    pub(super) fn forget_bindings(&self) -> Vec<(Protocol, u16)> {
        let bound: Vec<_> = self.bindings.lock().drain().map(|(port, _)| port).collect();
        if !bound.is_empty() {
            self.node.proxy.resync();
        }
        bound
    }

    /// Where a Pod that shares the machine's network listens on this real port.
    pub(super) fn binding(&self, protocol: Protocol, port: u16) -> Binding {
        if let Some(known) = self.bindings.lock().get(&(protocol, port)) {
            return *known;
        }
        let (mut own, mark) = (None, shortage::Mark::now());
        let binding = Binding::among(&listening_on(protocol, port), self.network.address().into(), |listener| {
            let own = own.get_or_insert_with(|| sockets::inodes(self.processes()));
            // A process that hides its sockets gets the benefit of the doubt.
            own.as_ref().is_none_or(|own| own.contains(&listener.inode))
        });
        if binding.is_found() && !mark.has_run_short() {
            self.bindings.lock().insert((protocol, port), binding);
            self.node.proxy.resync();
        }
        binding
    }

    /// A program that ignores `PORT`, and listens on the port that its Pod declares, is reached there.
    pub(super) fn look_for_fixed_port(&self) {
        let ports = self.network.ports();
        let listens = |port| self.binding(Protocol::Tcp, port).is_found();
        if ports.first.zip(ports.assigned).is_some_and(|(first, own)| first != own && !listens(own) && listens(first)) {
            self.node.network.accept_fixed_port(&self.network, &self.object());
        }
    }

    /// Where to send what is meant for `port`, and a socket inside the Pod's network if it has its own.
    async fn destination(&self, protocol: Protocol, port: u16) -> io::Result<(SocketAddr, Option<OwnedFd>)> {
        self.look_for_fixed_port();
        let (own, port) = (IpAddr::from(self.network.address()), self.network.ports().real(port));
        if !self.is_running() {
            return Err(io::Error::new(io::ErrorKind::ConnectionRefused, "the Pod is not running"));
        }
        if self.network.has_own_network {
            let sandbox = self.sandbox.lock().await.clone().ok_or(io::ErrorKind::NetworkUnreachable)?;
            return Ok(((own, port).into(), Some(sandbox.socket(&self.node.keeper, protocol).await?)));
        }
        match self.binding(protocol, port) {
            Binding::At(address) => Ok(((address, port).into(), None)),
            Binding::Everywhere | Binding::Nowhere => Ok(((own, port).into(), None)),
            Binding::Shadowed => {
                Err(io::Error::new(io::ErrorKind::AddrInUse, "another program has this port on every address"))
            }
        }
    }

    pub async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        let (address, socket) = self.destination(Protocol::Tcp, port).await?;
        let outcome = dial(address, socket).await;
        if outcome.as_ref().is_err_and(|error| !shortage::is_cause_of(error))
            && self.bindings.lock().contains_key(&(Protocol::Tcp, address.port()))
        {
            self.forget_bindings();
        }
        outcome
    }

    /// As `connect`, but also finds a container that listens only on its own `localhost`.
    pub async fn connect_from_inside(&self, port: u16) -> io::Result<TcpStream> {
        match self.connect(port).await {
            Err(_) if self.network.has_own_network => {
                dial((Ipv4Addr::LOCALHOST, port).into(), self.destination(Protocol::Tcp, port).await?.1).await
            }
            outcome => outcome,
        }
    }

    pub(super) async fn connect_udp(&self, port: u16) -> io::Result<UdpSocket> {
        match self.destination(Protocol::Udp, port).await? {
            (address, Some(socket)) => {
                let socket = UdpSocket::from_std(socket.into())?;
                socket.connect(address).await.map(|()| socket)
            }
            // A socket that is bound everywhere answers from localhost, whichever loopback address was asked.
            (address, None) if self.binding(Protocol::Udp, address.port()) == Binding::Everywhere => {
                proxy::connect_udp((Ipv4Addr::LOCALHOST, address.port()).into()).await
            }
            (address, None) => proxy::connect_udp(address).await,
        }
    }
}

async fn dial(address: SocketAddr, from: Option<OwnedFd>) -> io::Result<TcpStream> {
    let stream = match from {
        Some(socket) => TcpSocket::from_std_stream(socket.into()).connect(address).await?,
        None => TcpStream::connect(address).await?,
    };
    stream.set_nodelay(true).map(|()| stream)
}
