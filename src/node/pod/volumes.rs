//! Turns a Pod's volumes into folders of this machine, and keeps the generated ones up to date.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::files::{self, Files};
use super::{Pod, projection};
use crate::object::{KindId, Str, Value};
use crate::store::disk;

/// A Pod whose ServiceAccount has rights on the API gets this volume without asking.
pub const TOKEN_VOLUME: &str = "kube-api-access";

#[derive(Clone)]
pub struct Volume {
    pub name: Str,
    pub path: PathBuf,
    pub is_read_only: bool,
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
    if projection::may_use_api(pod) && !volumes.iter().any(|volume| volume.name == TOKEN_VOLUME) {
        let path = pod.folder.join("volumes").join(TOKEN_VOLUME);
        publish(pod, &path, &projection::credentials(pod)?)?;
        volumes.push(Volume { name: TOKEN_VOLUME.into(), path, is_read_only: true });
    }
    *pod.volumes.lock() = volumes;
    Ok(())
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
            publish(pod, &own, &projection::files(pod, kind, source)?).map(|()| (own, true))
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
    let (path, wanted) = (pod.node.project.join(source["path"].str()), source["type"].str());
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
    let here = pod.node.state.join("volumes");
    // A state folder that was moved or copied takes its volumes along, also those that have no folder yet.
    let is_made_here = volume.name().starts_with("pvc-");
    let is_in_another_state = !path.exists() && path.ancestors().nth(2).is_some_and(disk::is_state_folder);
    let moved = path.file_name().map(|folder| here.join(folder)).filter(|_| is_made_here);
    match moved {
        Some(moved) if moved.is_dir() => Ok(moved),
        Some(moved) if is_in_another_state => make_shared_folder(pod, &moved).map(|()| moved),
        _ if path.parent() == Some(&here) => make_shared_folder(pod, path).map(|()| path.to_owned()),
        _ => host_path(pod, source),
    }
}

fn publish(pod: &Pod, volume: &Path, files: &Files) -> Result<(), String> {
    if files::is_published(volume, files) {
        return Ok(());
    }
    files::publish(volume, files, file_group(pod)).map_err(|error| error.to_string())
}
