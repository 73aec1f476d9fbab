//! The way out of a container Pod's network.
//!
//! Services and host Pods have loopback addresses, and only slirp4netns carries traffic to those: pasta drops it, and a
//! bridge can't reach them. Podman 6 no longer starts slirp4netns, so Setpoint does, whatever the version.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::Path;

use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tokio::io::AsyncReadExt;

use crate::linux::procfs;
use crate::node::exec;
use crate::node::runtime::{PodConfig, Variables};
use crate::node::shim::Launch;

const SLIRP: &str = "slirp4netns";
/// Where slirp4netns answers for the machine's own name server.
const NAME_SERVER: &str = "10.0.2.3";
/// In the Pod's folder.
const LOG: &str = "slirp4netns.log";

#[derive(Clone, Copy, PartialEq)]
pub enum Uplink {
    /// The Pod shares the machine's network.
    Host,
    Slirp,
    /// What Podman chooses, which is pasta for an ordinary user and a bridge for root. It leads to no Service.
    PodmansOwn,
    Missing,
}

impl Uplink {
    pub fn of(pod: &PodConfig) -> Self {
        let path = std::env::var_os("PATH").unwrap_or_default();
        if !pod.has_own_network {
            Self::Host
        } else if OpenOptions::new().read(true).write(true).open("/dev/net/tun").is_err() {
            Self::Missing
        } else if std::env::split_paths(&path).any(|folder| folder.join(SLIRP).is_file()) {
            Self::Slirp
        } else {
            Self::PodmansOwn
        }
    }

    /// The value for Podman's `--network`.
    pub fn mode(self) -> Option<&'static str> {
        match self {
            Self::Host => Some("host"),
            Self::Slirp | Self::Missing => Some("none"),
            Self::PodmansOwn => None,
        }
    }

    pub fn drawback(self) -> Option<&'static str> {
        match self {
            Self::Host | Self::Slirp => None,
            Self::PodmansOwn => {
                Some("The Pod can't call Services or this machine's localhost; install slirp4netns, and delete the Pod")
            }
            Self::Missing => Some(
                "The Pod can be reached but can't connect to anything, because this user may not open /dev/net/tun",
            ),
        }
    }
}

/// Starts slirp4netns for the sandbox that has this process, unless it has a route already. The two end together.
pub async fn connect(pod: &PodConfig<'_>, sandbox: Pid) -> io::Result<()> {
    if Uplink::of(pod) != Uplink::Slirp || procfs::has_routes(sandbox)? {
        return Ok(());
    }
    // A shim keeps what its command leaves in the background, also when the daemon goes.
    let options = "--configure --mtu=65520 --enable-ipv6 --enable-sandbox --enable-seccomp --ready-fd=3";
    let line = format!("{SLIRP} {options} {} tap0 3>&1 >{LOG} 2>&1 </dev/null &", sandbox.as_raw_pid());
    let launch = Launch {
        command: vec!["/bin/sh".into(), "-c".into(), line],
        env: Variables::for_helper(),
        folder: pod.folder.to_owned(),
        ..Launch::default()
    };
    let started = exec::start(pod.keeper, pidfd_open(sandbox, PidfdFlags::empty())?, &launch, false).await;
    let mut session = started.map_err(io::Error::other)?;
    session.exit.await?;
    match session.stdout.read_u8().await {
        Ok(_) => Ok(()),
        Err(_) => {
            Err(io::Error::other(format!("{SLIRP} failed: {}", fs::read_to_string(pod.folder.join(LOG))?.trim())))
        }
    }
}

/// Writes the /etc/resolv.conf that goes with slirp4netns.
pub fn write_resolver(pod: &PodConfig, file: &Path) -> io::Result<()> {
    let asked =
        |field: &str| pod.object["spec"]["dnsConfig"][field].items().iter().map(|it| it.str()).collect::<Vec<_>>();
    let (servers, searches) = (asked("nameservers"), asked("searches"));
    let servers = if servers.is_empty() { vec![NAME_SERVER] } else { servers };
    let mut lines: Vec<String> = servers.iter().map(|server| format!("nameserver {server}")).collect();
    let of_machine = fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    lines.extend(
        of_machine.lines().filter(|line| line.starts_with("search") || line.starts_with("options")).map(String::from),
    );
    // Of two such lines the last counts.
    lines.extend((!searches.is_empty()).then(|| format!("search {}", searches.join(" "))));
    fs::write(file, lines.join("\n") + "\n")?;
    fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o644))
}
