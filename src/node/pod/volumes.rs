//! Turns a Pod's volumes into folders of this machine, and keeps the generated ones up to date.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::files::{self, Files};
use super::{Pod, Variables, Waiting, downward, env};
use crate::node::runtime::Runtime;
use crate::object::{KindId, Str, Value};
use crate::store::Account;

/// A Pod whose ServiceAccount has rights on the API gets this volume without asking.
const TOKEN_VOLUME: &str = "kube-api-access";
const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const API_ACCESS: &str = "setpoint.local/api-access";

#[derive(Clone)]
pub struct Volume {
    name: Str,
    path: PathBuf,
    is_read_only: bool,
}

/// A volume as one container wants it.
pub struct Mount {
    pub name: Str,
    pub source: PathBuf,
    pub target: String,
    pub is_read_only: bool,
    /// The container's entry in `volumeMounts`.
    pub spec: Value,
}

impl Mount {
    pub fn holds_token(&self) -> bool {
        self.name == TOKEN_VOLUME
    }

    /// Says where the mount is, with its `subPath` followed.
    fn narrow(mut self, sub_path: &str) -> Result<Self, String> {
        if !sub_path.is_empty() {
            let failed = |error| format!("failed to prepare subPath for volumeMount {:?}: {error}", self.name);
            self.source = files::descend(&self.source, sub_path).map_err(failed)?;
        }
        Ok(self)
    }
}

pub fn set_up(pod: &Pod) -> Result<(), String> {
    let object = pod.object();
    let mut volumes = Vec::new();
    for spec in object["spec"]["volumes"].items() {
        let name = spec["name"].text();
        let failed = |why| format!("MountVolume.SetUp failed for volume {:?} : {why}", name.as_str());
        let (path, is_read_only) = provide(pod, spec).map_err(failed)?;
        volumes.push(Volume { name, path, is_read_only });
    }
    if may_use_api(pod) && !volumes.iter().any(|volume| volume.name == TOKEN_VOLUME) {
        volumes.push(credentials(pod)?);
    }
    *pod.volumes.lock() = volumes;
    Ok(())
}

fn account(pod: &Pod) -> Option<crate::object::Object> {
    pod.read(KindId::SERVICE_ACCOUNT, pod.object()["spec"]["serviceAccountName"].as_str().unwrap_or("default"))
}

fn may_use_api(pod: &Pod) -> bool {
    const AUTOMOUNT: &str = "automountServiceAccountToken";
    let Some(account) = account(pod).filter(|account| account.annotation(API_ACCESS).is_some()) else { return false };
    pod.object()["spec"][AUTOMOUNT].as_bool().or(account[AUTOMOUNT].as_bool()).unwrap_or(true)
}

/// The files that clients expect inside a cluster, and a kubeconfig for those that run as host processes.
fn credentials(pod: &Pod) -> Result<Volume, String> {
    let mut files = Files::new();
    generate(pod, "serviceAccountToken", &value!({ "path": "token" }), 0o644, &mut files)?;
    let note = |key| pod.node.store.note("api", key).unwrap_or_default().text();
    let kubeconfig = value!({
        "apiVersion": "v1", "kind": "Config", "current-context": "pod",
        "clusters": [{ "name": "setpoint", "cluster": { "server": format!("https://{}", note("address")), "certificate-authority": "ca.crt" } }],
        "users": [{ "name": "pod", "user": { "token": String::from_utf8_lossy(&files["token"].1).into_owned() } }],
        "contexts": [{ "name": "pod", "context": { "cluster": "setpoint", "user": "pod", "namespace": &pod.key.namespace } }],
    });
    for (name, text) in [
        ("ca.crt", note("ca.crt")),
        ("namespace", pod.key.namespace.clone()),
        ("kubeconfig", kubeconfig.to_string().into()),
    ] {
        files.insert(name.to_owned(), (0o644, text.as_bytes().to_vec()));
    }
    let path = pod.folder.join("volumes").join(TOKEN_VOLUME);
    publish(pod, &path, &files).map(|()| Volume { name: TOKEN_VOLUME.into(), path, is_read_only: true })
}

fn publish(pod: &Pod, volume: &Path, files: &Files) -> Result<(), String> {
    if files::is_published(volume, files) {
        return Ok(());
    }
    files::publish(volume, files, file_group(pod)).map_err(|error| error.to_string())
}

/// A container's mounts. Those with a `subPathExpr` still need `narrow`.
pub fn mounts(pod: &Pod, container: &Value, runtime: Runtime) -> Result<Vec<Mount>, Waiting> {
    if !container["volumeDevices"].is_empty() {
        return Err(Waiting::config(format!("{} can't provide volumeDevices; use volumeMounts", runtime.name())));
    }
    let volumes = pod.volumes.lock().clone();
    let mut wanted = container["volumeMounts"].items().to_vec();
    if !wanted.iter().any(|mount| mount["mountPath"] == TOKEN_PATH || mount["name"] == TOKEN_VOLUME) {
        wanted.push(value!({ "name": TOKEN_VOLUME, "mountPath": TOKEN_PATH }));
    }
    let mounts = wanted.iter().filter_map(|spec| {
        let Volume { name, path, is_read_only } =
            volumes.iter().find(|volume| spec["name"] == volume.name.as_str())?.clone();
        let (target, is_read_only) = (spec["mountPath"].str().to_owned(), is_read_only || spec["readOnly"].is_true());
        Some(Mount { name, source: path, target, is_read_only, spec: spec.clone() }.narrow(spec["subPath"].str()))
    });
    mounts.collect::<Result<_, _>>().map_err(Waiting::config)
}

/// Follows each `subPathExpr`, now that the variables are known.
pub fn narrow(mounts: Vec<Mount>, env: &Variables) -> Result<Vec<Mount>, String> {
    let narrow = |mount: Mount| match env.expand(mount.spec["subPathExpr"].str()) {
        path if path.contains("$(") => {
            Err(format!("subPathExpr {} names a variable that is not set", mount.spec["subPathExpr"]))
        }
        path => mount.narrow(&path),
    };
    mounts.into_iter().map(narrow).collect()
}

/// The volume's place, and whether it is read-only by nature.
fn provide(pod: &Pod, spec: &Value) -> Result<(PathBuf, bool), String> {
    let name = spec["name"].str();
    let own = pod.folder.join("volumes").join(name);
    let (kind, source) = spec.entries().iter().find(|(field, _)| field != "name").ok_or("it has no source")?;
    match kind.as_str() {
        "emptyDir" => {
            if !source["sizeLimit"].is_null() || !source["medium"].str().is_empty() {
                pod.warn_once(
                    "NotEnforced",
                    &format!("Volume {name} is a plain folder: its sizeLimit and medium have no effect"),
                );
            }
            make_shared_folder(pod, &own).map(|()| (own, false))
        }
        "hostPath" => host_path(pod, source).map(|path| (path, false)),
        "persistentVolumeClaim" => {
            claimed(pod, source["claimName"].str()).map(|path| (path, source["readOnly"].is_true()))
        }
        "ephemeral" => claimed(pod, &format!("{}-{name}", pod.key.name)).map(|path| (path, false)),
        "configMap" | "secret" | "downwardAPI" | "projected" => {
            let mut files = Files::new();
            generate(pod, kind, source, source["defaultMode"].as_int().unwrap_or(0o644), &mut files)?;
            publish(pod, &own, &files).map(|()| (own, true))
        }
        _ => Err(format!("Setpoint has no {kind} volumes; use a claim or a hostPath")),
    }
}

fn file_group(pod: &Pod) -> Option<u32> {
    pod.object()["spec"]["securityContext"]["fsGroup"].as_int().map(|group| group as u32)
}

/// Any user of the Pod may write to it. The state folder around it keeps everyone else out.
fn make_shared_folder(pod: &Pod, path: &Path) -> Result<(), String> {
    let group = file_group(pod);
    if files::make_folder(path, if group.is_some() { 0o2777 } else { 0o777 }).map_err(|error| error.to_string())? {
        let _ = std::os::unix::fs::chown(path, None, group);
    }
    Ok(())
}

fn host_path(pod: &Pod, source: &Value) -> Result<PathBuf, String> {
    let (path, wanted) = (pod.node.home.join(source["path"].str()), source["type"].str());
    let failed = |error: std::io::Error| format!("{}: {error}", path.display());
    match wanted {
        _ if path.exists() => {}
        "" | "DirectoryOrCreate" => drop(files::make_folder(&path, 0o755).map_err(failed)?),
        "FileOrCreate" => fs::write(&path, "").map_err(failed)?,
        _ => {}
    }
    let fits = fs::metadata(&path).map(|found| found.file_type()).is_ok_and(|found| match wanted {
        "Directory" | "DirectoryOrCreate" => found.is_dir(),
        "File" | "FileOrCreate" => found.is_file(),
        "Socket" => found.is_socket(),
        "CharDevice" => found.is_char_device(),
        "BlockDevice" => found.is_block_device(),
        _ => true,
    });
    if fits { Ok(path) } else { Err(format!("hostPath type check failed: {} is not a {wanted}", path.display())) }
}

fn claimed(pod: &Pod, name: &str) -> Result<PathBuf, String> {
    let claim = pod
        .read(KindId::PERSISTENT_VOLUME_CLAIM, name)
        .ok_or_else(|| format!("persistentvolumeclaim {name:?} not found"))?;
    let volume = claim["spec"]["volumeName"].as_str().and_then(|name| pod.read(KindId::PERSISTENT_VOLUME, name));
    let volume = volume.ok_or_else(|| format!("persistentvolumeclaim {name:?} is not bound yet"))?;
    let source = [&volume["spec"]["hostPath"], &volume["spec"]["local"]].into_iter().find(|source| !source.is_null());
    let source = source.ok_or_else(|| format!("persistentvolume {:?} is neither hostPath nor local", volume.name()))?;
    let path = Path::new(source["path"].str());
    let here = pod.node.folder.join("volumes");
    // A state folder that was moved or renamed takes its volumes along.
    let moved = path
        .file_name()
        .map(|folder| here.join(folder))
        .filter(|moved| volume.name().starts_with("pvc-") && moved.is_dir());
    match moved {
        Some(moved) => Ok(moved),
        None if path.parent() == Some(&here) => make_shared_folder(pod, path).map(|()| path.to_owned()),
        None => host_path(pod, source),
    }
}

fn generate(pod: &Pod, kind: &str, source: &Value, mode: i64, files: &mut Files) -> Result<(), String> {
    let mut add = |item: &Value, path: &str, contents| {
        files.insert(path.to_owned(), (item["mode"].as_int().unwrap_or(mode) as u32, contents))
    };
    match kind {
        "configMap" | "secret" => {
            let kind = if kind == "secret" { KindId::SECRET } else { KindId::CONFIG_MAP };
            let (name, optional) =
                (source["secretName"].as_str().unwrap_or(source["name"].str()), source["optional"].is_true());
            let data = env::read_data(pod, kind, name, optional, true)?;
            for item in source["items"].items() {
                match data.get(item["key"].str()) {
                    Some(contents) => drop(add(item, item["path"].str(), contents.clone())),
                    None if optional => {}
                    None => return Err(format!("{kind} {name:?} has no key {}", item["key"])),
                }
            }
            for (key, contents) in data.into_iter().filter(|_| source["items"].is_empty()) {
                add(&Value::Null, &key, contents);
            }
        }
        "downwardAPI" => {
            for item in source["items"].items() {
                add(item, item["path"].str(), downward::value(pod, &Value::Null, item)?.into_bytes());
            }
        }
        "serviceAccountToken" => {
            let object = account(pod).ok_or("the Pod's serviceaccount was not found")?;
            let account =
                Account { namespace: object.namespace().into(), name: object.name().into(), uid: object.uid().into() };
            add(source, source["path"].str(), pod.node.store.tokens().issue(&account).into_bytes());
        }
        "projected" => {
            for (kind, source) in source["sources"].items().iter().flat_map(Value::entries) {
                generate(pod, kind, source, mode, files)?;
            }
        }
        _ => return Err(format!("Setpoint can't project a {kind}")),
    }
    Ok(())
}
