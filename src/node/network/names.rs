//! The hosts files through which Pods find Services and each other by name.
//!
//! The Pods of a namespace share one file, unless a Pod has names of its own. Files are rewritten in place, because a
//! mount stays with the file that it was made from.

use std::fmt::Write;
use std::fs::{self, OpenOptions, Permissions};
use std::io;
use std::net::IpAddr;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::routes::{ready_endpoints, slices_of};
use crate::node::runtime::Sandbox;
use crate::node::{Node, Pod};
use crate::object::{KindId, Object, Str};
use crate::store::Query;

/// The name under which a container finds the API.
pub const API: &str = "kubernetes.default.svc";

#[derive(Default)]
pub struct Names(Mutex<HashMap<PathBuf, Arc<HostsFile>>>);

pub struct HostsFile {
    pub path: PathBuf,
    namespace: Str,
    /// The lines above those for Services.
    head: String,
    /// It ends with the machine's own entries.
    is_for_the_host: bool,
}

/// An address, and its name within a namespace.
struct Entry {
    address: IpAddr,
    name: String,
    namespace: Str,
}

impl Names {
    /// The file is kept up to date for as long as the result is held.
    pub(super) fn file_for(&self, pod: &Pod) -> io::Result<Arc<HostsFile>> {
        let head = own_names(pod);
        let path = if head.is_empty() {
            pod.node.folder.join("names").join(&*pod.key.namespace)
        } else {
            pod.folder.join("hosts")
        };
        let mut files = self.0.lock();
        if let Some(file) = files.get(&path) {
            return Ok(file.clone());
        }
        let file = HostsFile {
            path: path.clone(),
            namespace: pod.key.namespace.clone(),
            head,
            is_for_the_host: !pod.network.is_apart,
        };
        path.parent().map(fs::create_dir_all).transpose()?;
        file.write(&entries(&pod.node))?;
        Ok(files.entry(path).or_insert(Arc::new(file)).clone())
    }

    pub(super) fn refresh(&self, node: &Node) {
        let mut files = self.0.lock();
        files.retain(|path, file| Arc::strong_count(file) > 1 || fs::remove_file(path).is_err_and(|_| path.exists()));
        if !files.is_empty() {
            let entries = entries(node);
            files.values().for_each(|file| drop(file.write(&entries)));
        }
    }
}

impl HostsFile {
    fn write(&self, entries: &[Entry]) -> io::Result<()> {
        let mut text = self.head.clone();
        for entry in entries {
            entry.write(&mut text, &self.namespace);
        }
        if self.is_for_the_host {
            text += &fs::read_to_string("/etc/hosts").unwrap_or_default();
        }
        if fs::read_to_string(&self.path).is_ok_and(|held| held == text) {
            return Ok(());
        }
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(&self.path)?;
        // Programs read it after they have given up their privileges.
        file.set_permissions(Permissions::from_mode(0o644))?;
        file.write_all_at(text.as_bytes(), 0)?;
        file.set_len(text.len() as u64)
    }
}

impl Entry {
    fn write(&self, text: &mut String, seen_from: &str) {
        let Self { address, name, namespace } = self;
        let short = if namespace == seen_from { name.as_str() } else { "" };
        let _ = writeln!(
            text,
            "{address}\t{name}.{namespace}.svc.cluster.local {name}.{namespace}.svc {name}.{namespace} {short}"
        );
    }
}

fn own_names(pod: &Pod) -> String {
    let (object, address, mut text) = (pod.object(), pod.network.address(), String::new());
    let spec = &object["spec"];
    if pod.network.is_apart {
        let _ = writeln!(
            text,
            "127.0.0.1\tlocalhost\n::1\tlocalhost\n{}\t{API} {API}.cluster.local kubernetes.default",
            Sandbox::HOST
        );
    }
    if let Some(subdomain) = spec["subdomain"].as_str() {
        let name = format!("{}.{subdomain}", pod.host_name());
        Entry { address: address.into(), name, namespace: pod.key.namespace.clone() }
            .write(&mut text, &pod.key.namespace);
    }
    if pod.network.is_apart || !spec["hostname"].is_null() {
        let _ = writeln!(text, "{address}\t{}", pod.host_name());
    }
    for alias in spec["hostAliases"].items() {
        let names: Vec<_> = alias["hostnames"].items().iter().map(|name| name.str()).collect();
        let _ = writeln!(text, "{}\t{}", alias["ip"].str(), names.join(" "));
    }
    text
}

fn entries(node: &Node) -> Vec<Entry> {
    let mut entries = Vec::new();
    for service in node.store.list(&Query::all(KindId::SERVICE)) {
        let mut add = |address, name| entries.push(Entry { address, name, namespace: service.namespace().into() });
        if let Some(address) =
            super::ports::cluster_address(&service).map(IpAddr::from).or_else(|| external_address(node, &service))
        {
            add(address, service.name().to_owned());
        }
        let is_headless = service["spec"]["clusterIP"] == "None";
        for (endpoint, address) in slices_of(node, &service).iter().flat_map(ready_endpoints) {
            if let Some(host) = endpoint["hostname"].as_str() {
                add(address, format!("{host}.{}", service.name()));
            }
            if is_headless {
                add(address, service.name().to_owned());
            }
        }
    }
    entries
}

/// The address of an ExternalName Service, if it names one or another Service.
pub(super) fn external_address(node: &Node, service: &Object) -> Option<IpAddr> {
    let target = service["spec"]["externalName"].as_str()?.trim_end_matches('.');
    target.parse().ok().or_else(|| {
        let (name, namespace) = target.trim_end_matches(".cluster.local").strip_suffix(".svc")?.split_once('.')?;
        super::ports::cluster_address(&node.store.find(KindId::SERVICE, namespace, name)?).map(IpAddr::from)
    })
}
