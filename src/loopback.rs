//! Tells a URL of this machine from any other. Depends on no other module.

use std::net::IpAddr;

/// Whether its host is a loopback address, `localhost`, or a name under that.
pub fn is_loopback(url: &http::Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    host.rsplit('.').next() == Some("localhost") || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
