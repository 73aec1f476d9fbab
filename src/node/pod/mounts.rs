//! A container's `volumeMounts`, each resolved to a place on this machine.

use std::path::PathBuf;

use super::volumes::{TOKEN_VOLUME, Volume};
use super::{Pod, Variables, Waiting, files};
use crate::node::runtime::Runtime;
use crate::object::{Str, Value};

const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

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

/// A container's mounts. Those with a `subPathExpr` still need `narrow`.
pub fn of(pod: &Pod, container: &Value, runtime: Runtime) -> Result<Vec<Mount>, Waiting> {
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
