//! Where a Pod that shares the machine's network really listens, which need not be the address that it was given.

use std::net::IpAddr;

use crate::linux::sockets::Listener;

/// Where a Pod listens on some port.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Binding {
    At(IpAddr),
    /// On 0.0.0.0 or `::`.
    Everywhere,
    Nowhere,
    /// Nowhere, but another program listens everywhere and would answer in its place.
    Shadowed,
}

impl Binding {
    /// Picks the Pod's socket from the `listeners` on one port. `is_own` says whether one of its processes holds a socket.
    pub fn among(listeners: &[Listener], own_address: IpAddr, mut is_own: impl FnMut(&Listener) -> bool) -> Self {
        if listeners.iter().any(|listener| listener.address.ip() == own_address) {
            return Self::At(own_address);
        }
        let is_wildcard = |listener: &Listener| listener.address.ip().is_unspecified();
        match listeners
            .iter()
            .filter(|listener| !is_of_a_pod_or_service(listener))
            .filter(|it| is_own(it))
            .max_by_key(|it| is_wildcard(it))
        {
            Some(listener) if is_wildcard(listener) => Self::Everywhere,
            Some(listener) => Self::At(listener.address.ip()),
            None if listeners.iter().any(is_wildcard) => Self::Shadowed,
            None => Self::Nowhere,
        }
    }

    pub fn is_found(self) -> bool {
        matches!(self, Self::At(_) | Self::Everywhere)
    }
}

/// Every project's addresses lie above 127.1.255.255.
fn is_of_a_pod_or_service(listener: &Listener) -> bool {
    matches!(listener.address.ip(), IpAddr::V4(address) if address.is_loopback() && address.octets()[1] >= 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn binding(listeners: &[(&str, bool)]) -> Binding {
        let listener = |(address, is_own): &(&str, bool)| Listener {
            address: address.parse().unwrap(),
            inode: u64::from(*is_own),
        };
        Binding::among(&listeners.iter().map(listener).collect::<Vec<_>>(), [127, 9, 0, 1].into(), |found| {
            found.inode == 1
        })
    }

    #[test]
    fn a_pod_is_found_only_at_its_address_or_on_a_socket_of_its_own() {
        assert_eq!(binding(&[("127.9.0.2:80", false), ("127.9.0.1:80", true)]), Binding::At([127, 9, 0, 1].into()));
        assert_eq!(binding(&[("127.0.0.1:80", true)]), Binding::At([127, 0, 0, 1].into()));
        assert_eq!(binding(&[("[::]:80", true)]), Binding::Everywhere);
        assert_eq!(binding(&[("0.0.0.0:80", false)]), Binding::Shadowed);
        assert_eq!(binding(&[("127.0.0.1:80", false)]), Binding::Nowhere);
    }
}
