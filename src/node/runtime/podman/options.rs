//! A Pod's spec as options of `podman pod create` and `podman create`.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::PID_FILE;
use super::security::{cannot_honour, confinement, identity};
use super::uplink::{self, Uplink};
use crate::linux::cgroup;
use crate::node::runtime::{ContainerConfig, PodConfig, Waiting, limits};
use crate::object::Value;

#[derive(Default)]
pub struct Options {
    pub arguments: Vec<String>,
    /// Values that an env file can't hold. Podman takes them from its own environment.
    pub long_variables: Vec<(String, String)>,
}

impl Options {
    pub fn add(&mut self, option: &str, value: impl std::fmt::Display) {
        self.arguments.push(format!("--{option}={value}"));
    }

    fn mount(&mut self, source: &Path, target: &str, is_read_only: bool) -> Result<(), Waiting> {
        let source = source.to_string_lossy();
        if source.contains(':') || target.contains(':') {
            // The source is not quoted, since a `subPathExpr` may have put a Secret in it.
            return Err(Waiting::config(format!(
                "Podman can't mount the volume at {target}, because a path has a colon"
            )));
        }
        self.add(
            "volume",
            format_args!("{source}:/{}:{}", target.trim_start_matches('/'), if is_read_only { "ro" } else { "rw" }),
        );
        Ok(())
    }
}

pub fn of_sandbox(pod: &PodConfig) -> Result<Vec<String>, Waiting> {
    let (object, mut options) = (&pod.object, Options::default());
    let spec = &object["spec"];
    if spec["hostUsers"].as_bool() == Some(false) && rustix::process::geteuid().is_root() {
        return Err(cannot_honour("hostUsers: false", "run Setpoint as an ordinary user to have user namespaces"));
    }
    let uplink = Uplink::of(pod);
    uplink.drawback().into_iter().for_each(|drawback| pod.warn_once("NoNetwork", drawback));
    uplink.mode().into_iter().for_each(|mode| options.add("network", mode));
    options.add("share", if spec["shareProcessNamespace"].is_true() { "net,uts,ipc,pid" } else { "net,uts,ipc" });
    options.add("share-parent", false);
    options.add("hostname", &pod.host_name);
    options.add("label", format_args!("setpoint.local/pod={}/{}", object.namespace(), object.name()));
    if pod.hosts_file.is_some() {
        options.add("no-hosts", true);
    }
    for sysctl in spec["securityContext"]["sysctls"].items() {
        options.add("sysctl", format_args!("{}={}", sysctl["name"].str(), sysctl["value"].str()));
    }
    let is_unprivileged_port_set = !spec["securityContext"]["sysctls"].item_with("name", UNPRIVILEGED_PORTS).is_null();
    if pod.has_own_network && !is_unprivileged_port_set {
        options.add("sysctl", format_args!("{UNPRIVILEGED_PORTS}=0"));
    }
    if uplink.mode() != Some("none") {
        for (field, option) in [("nameservers", "dns"), ("searches", "dns-search")] {
            spec["dnsConfig"][field].items().iter().for_each(|entry| options.add(option, entry.str()));
        }
    }
    Ok(options.arguments)
}

/// As on most clusters, any user of a container may listen on port 80.
const UNPRIVILEGED_PORTS: &str = "net.ipv4.ip_unprivileged_port_start";

pub fn of_container(config: &ContainerConfig) -> Result<Options, Waiting> {
    let (spec, mut options) = (config.spec, Options::default());
    let failed = |error: io::Error| Waiting::new("CreateContainerError", error);
    // The shim keeps the log and the agent checks health, and the daemon's own settings are none of the container's business.
    options.arguments.extend(
        ["--log-driver=none", "--no-healthcheck", "--http-proxy=false", "--image-volume=ignore"].map(String::from),
    );
    options.add("pidfile", config.folder.join(PID_FILE).display());
    variables(config, &mut options).map_err(failed)?;

    for mount in &config.mounts {
        // A `subPath` is a link in a generated volume, which Podman must not follow by itself.
        options.mount(&fs::canonicalize(&mount.source).map_err(failed)?, &mount.target, mount.is_read_only)?;
    }
    let is_mounted = |target: &str| config.mounts.iter().any(|mount| mount.target == target);
    if let Some(hosts) = config.pod.hosts_file.as_ref().filter(|_| !is_mounted("/etc/hosts")) {
        options.mount(hosts, "/etc/hosts", true)?;
    }
    if Uplink::of(config.pod) == Uplink::Slirp && !is_mounted("/etc/resolv.conf") {
        let resolver = config.folder.join("resolv.conf");
        uplink::write_resolver(config.pod, &resolver).map_err(failed)?;
        options.mount(&resolver, "/etc/resolv.conf", false)?;
    }
    // From 4.7 on, Podman makes the Pod's shared memory read-only along with the root.
    if config.security("readOnlyRootFilesystem").is_true() && !is_mounted("/dev/shm") {
        options.add("tmpfs", "/dev/shm:rw,size=64m,mode=1777");
    }
    if let Some(target) = spec["terminationMessagePath"].as_str().filter(|target| !is_mounted(target)) {
        options.mount(&config.termination_log().map_err(failed)?, target, false)?;
    }
    identity(config, &mut options)?;
    confinement(config, &mut options)?;
    resources(config, &mut options).map_err(failed)?;
    config.warn_of_ignored();

    if let Some(folder) = spec["workingDir"].as_str() {
        options.add("workdir", folder);
    }
    options.add("tty", spec["tty"].is_true());
    options.add("interactive", spec["stdin"].is_true());
    if let Some(signal) = spec["lifecycle"]["stopSignal"].as_str() {
        options.add("stop-signal", signal);
    }
    if !spec["command"].is_empty() {
        options.add("entrypoint", Value::from(config.env.expand_all(&spec["command"])));
    }
    options.arguments.push(config.image.id.to_string());
    options.arguments.extend(config.env.expand_all(&spec["args"]));
    Ok(options)
}

/// Values stay off the command line, which every user of the machine can read.
fn variables(config: &ContainerConfig, options: &mut Options) -> io::Result<()> {
    let mut lines = String::new();
    for (name, value) in &config.env.0 {
        if value.len() > 32_000 || value.contains(['\n', '\r']) {
            options.add("env", name);
            options.long_variables.push((name.clone(), value.clone()));
        } else {
            lines.extend([name, "=", value, "\n"]);
        }
    }
    let path = config.folder.join("env");
    options.add("env-file", path.display());
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?.write_all(lines.as_bytes())
}

fn resources(config: &ContainerConfig, options: &mut Options) -> io::Result<()> {
    let uid = rustix::process::geteuid();
    let has_cgroup = uid.is_root() || cgroup::is_delegated_to_user(uid.as_raw());
    limits::warn_of_unenforced(config.pod, config.spec, has_cgroup);
    if !has_cgroup {
        return Ok(());
    }
    if let Some(memory) = limits::of(config.spec, "memory") {
        options.add("memory", memory.units());
        options.add("memory-swap", memory.units());
    }
    if let Some(cpu) = limits::of(config.spec, "cpu") {
        options.add("cpus", cpu.as_float().max(0.01));
    }
    limits::leave_to_the_kernel(config.folder)
}
