//! The hosts files through which Pods find Services and each other by name.
//!
//! The Pods of a namespace share one file, unless a Pod has names of its own. Files are rewritten in place, because a
//! mount stays with the file that it was made from.

use std::fmt::Write;
use std::fs::{self, OpenOptions, Permissions};
use std::io;
use std::net::IpAddr;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::attachment::{Attachment, host_name};
use crate::node::events::Recorder;
use crate::node::runtime::Sandbox;
use crate::object::{KindId, Object, Str};
use crate::proxy::{cluster_address, ready_endpoints, slices_of};
use crate::store::{Query, Store};

/// The name under which a container finds the API.
pub const API: &str = "kubernetes.default.svc";

pub struct HostsFiles {
    store: Store,
    /// Holds the shared files, each named after its namespace.
    folder: PathBuf,
    /// Every file, by path. One that no Pod holds any more is removed at the next refresh.
    files: Mutex<HashMap<PathBuf, Arc<HostsFile>>>,
}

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

impl HostsFiles {
    pub(super) fn new(store: &Store, folder: PathBuf) -> Self {
        Self { store: store.clone(), folder, files: Mutex::default() }
    }

    /// Keeps the files in step with Services and EndpointSlices, and never returns.
    pub async fn follow(self: Arc<Self>) {
        let feed = self.store.feed(&[KindId::SERVICE, KindId::ENDPOINT_SLICE]);
        loop {
            feed.ready().await;
            let began = Instant::now();
            for change in feed.drain().iter().filter(|change| change.key.kind == KindId::SERVICE) {
                if let Some(service) = &change.new
                    && change.old.as_ref().is_none_or(|old| old["spec"] != service["spec"])
                {
                    self.warn_of_alias(service);
                }
            }
            self.refresh();
            // However many changes come, this takes at most a fifth of a core.
            tokio::time::sleep((began.elapsed() * 4).min(Duration::from_millis(200))).await;
        }
    }

    fn warn_of_alias(&self, service: &Object) {
        if service["spec"]["type"] == "ExternalName" && external_address(&self.store, service).is_none() {
            let message =
                "Pods find Services in a hosts file, which has no aliases; have them use the externalName itself";
            Recorder::new(&self.store).warn(service, "NotSupported", message);
        }
    }

    /// The file is kept up to date for as long as the result is held.
    pub(super) fn file_for(
        &self,
        pod: &Object,
        attachment: &Attachment,
        pod_folder: &Path,
    ) -> io::Result<Arc<HostsFile>> {
        let head = own_names(pod, attachment);
        let path = if head.is_empty() { self.folder.join(pod.namespace()) } else { pod_folder.join("hosts") };
        let mut files = self.files.lock();
        if let Some(file) = files.get(&path) {
            return Ok(file.clone());
        }
        let file = HostsFile {
            path: path.clone(),
            namespace: pod.namespace().into(),
            head,
            is_for_the_host: !attachment.has_own_network,
        };
        path.parent().map(fs::create_dir_all).transpose()?;
        file.write(&entries(&self.store))?;
        Ok(files.entry(path).or_insert(Arc::new(file)).clone())
    }

    fn refresh(&self) {
        let mut files = self.files.lock();
        files.retain(|path, file| Arc::strong_count(file) > 1 || fs::remove_file(path).is_err_and(|_| path.exists()));
        if !files.is_empty() {
            let entries = entries(&self.store);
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

/// The lines that only this Pod has.
fn own_names(pod: &Object, attachment: &Attachment) -> String {
    let (spec, address, mut text) = (&pod["spec"], attachment.address(), String::new());
    if attachment.has_own_network {
        let _ = writeln!(
            text,
            "127.0.0.1\tlocalhost\n::1\tlocalhost\n{}\t{API} {API}.cluster.local kubernetes.default",
            Sandbox::HOST
        );
    }
    if let Some(subdomain) = spec["subdomain"].as_str() {
        let name = format!("{}.{subdomain}", host_name(pod));
        Entry { address: address.into(), name, namespace: pod.namespace().into() }.write(&mut text, pod.namespace());
    }
    if attachment.has_own_network || !spec["hostname"].is_null() {
        let _ = writeln!(text, "{address}\t{}", host_name(pod));
    }
    for alias in spec["hostAliases"].items() {
        let names: Vec<_> = alias["hostnames"].items().iter().map(|name| name.str()).collect();
        let _ = writeln!(text, "{}\t{}", alias["ip"].str(), names.join(" "));
    }
    text
}

fn entries(store: &Store) -> Vec<Entry> {
    let mut entries = Vec::new();
    for service in store.list(&Query::all(KindId::SERVICE)) {
        let mut add = |address, name| entries.push(Entry { address, name, namespace: service.namespace().into() });
        if let Some(address) = cluster_address(&service).map(IpAddr::from).or_else(|| external_address(store, &service))
        {
            add(address, service.name().to_owned());
        }
        let is_headless = service["spec"]["clusterIP"] == "None";
        for (endpoint, address) in slices_of(store, &service).iter().flat_map(ready_endpoints) {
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
fn external_address(store: &Store, service: &Object) -> Option<IpAddr> {
    let target = service["spec"]["externalName"].as_str()?.trim_end_matches('.');
    target.parse().ok().or_else(|| {
        let (name, namespace) = target.trim_end_matches(".cluster.local").strip_suffix(".svc")?.split_once('.')?;
        cluster_address(&store.find(KindId::SERVICE, namespace, name)?).map(IpAddr::from)
    })
}
