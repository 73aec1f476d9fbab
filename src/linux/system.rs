//! Facts about the machine: its identity, its address and the features that its kernel has switched on.

use std::fs;
use std::net::Ipv4Addr;

use super::syscalls;

/// Empty if the file can't be read.
fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn boot_id() -> String {
    read("/proc/sys/kernel/random/boot_id")
}

pub fn kernel_version() -> String {
    read("/proc/sys/kernel/osrelease")
}

pub fn machine_id() -> String {
    read("/etc/machine-id")
}

pub fn product_uuid() -> String {
    read("/sys/class/dmi/id/product_uuid")
}

pub fn distribution() -> String {
    let release = read("/etc/os-release");
    release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or("Linux").trim_matches('"').to_owned()
}

/// The address at which other machines most likely reach this one: that of the interface with the default route.
pub fn address() -> Ipv4Addr {
    let routes = read("/proc/net/route");
    let outward = routes.lines().find_map(|route| Some(route.split_once("\t00000000\t")?.0));
    let addresses = syscalls::interface_addresses().into_iter().filter(|(_, address)| !address.is_loopback());
    let best = addresses.min_by_key(|(interface, _)| Some(interface.as_str()) != outward);
    best.map_or(Ipv4Addr::LOCALHOST, |(_, address)| address)
}

pub fn has_app_armor() -> bool {
    read("/sys/module/apparmor/parameters/enabled") == "Y"
}

pub fn enforces_selinux() -> bool {
    read("/sys/fs/selinux/enforce") == "1"
}

/// The name, group and home folder of a user.
pub fn account(uid: u32) -> Option<(String, u32, String)> {
    read("/etc/passwd").lines().find_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
        [name, _, id, group, _, home, ..] if id.parse() == Ok(uid) => {
            Some((name.into(), group.parse().ok()?, home.into()))
        }
        _ => None,
    })
}

/// As Go and Kubernetes name it.
pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    }
}
