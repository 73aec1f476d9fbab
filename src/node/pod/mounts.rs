//! A container's `volumeMounts`, each resolved to a place on this machine.

use super::volumes::{TOKEN_VOLUME, Volume};
use super::{Pod, files, secrets};
use crate::node::runtime::{Mount, Runtime, Variables, Waiting};
use crate::object::Value;

const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

fn follow_sub_path(mut mount: Mount, sub_path: &str) -> Result<Mount, String> {
    if !sub_path.is_empty() {
        let failed = |error| format!("failed to prepare subPath for volumeMount {:?}: {error}", mount.name);
        mount.source = files::descend(&mount.source, sub_path).map_err(failed)?;
    }
    Ok(mount)
}

/// A container's mounts. Those with a `subPathExpr` still need `expand_sub_paths`.
pub fn of(pod: &Pod, container: &Value, runtime: &dyn Runtime) -> Result<Vec<Mount>, Waiting> {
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
        let holds_token = name == TOKEN_VOLUME;
        let mount = Mount { name, source: path, target, is_read_only, holds_token, spec: spec.clone() };
        Some(follow_sub_path(mount, spec["subPath"].str()))
    });
    mounts.collect::<Result<_, _>>().map_err(Waiting::config)
}

/// Follows each `subPathExpr`, now that the variables are known.
pub fn expand_sub_paths(container: &Value, mounts: Vec<Mount>, env: &Variables) -> Result<Vec<Mount>, String> {
    let expand = |mount: Mount| match env.expand(mount.spec["subPathExpr"].str()) {
        path if path.contains("$(") => {
            Err(format!("subPathExpr {} names a variable that is not set", mount.spec["subPathExpr"]))
        }
        path => {
            let written = mount.spec["subPathExpr"].text();
            follow_sub_path(mount, &path).map_err(|message| secrets::unexpand(container, message, &path, &written))
        }
    };
    mounts.into_iter().map(expand).collect()
}
