//! `setpoint bundle`: all that a cluster needs to run the controllers folder.

mod objects;
mod rights;

use std::sync::{Arc, LazyLock};

use clap::Args;
use regex::Regex;

use super::output::{print_line, warn};
use super::run::{ClusterScope, dns_label};
use super::{Failure, Folders, Outcome};
use crate::daemon::Choice;
use crate::folder::portable;
use crate::kinds::Registry;
use crate::object::{Diagnostic, Map, Object, yaml};
use crate::script::{self, Script};

const EXAMPLES: &str = "\
Examples:
  setpoint bundle --image registry.example/setpoint:0.1.0 | kubectl apply -f -
  setpoint bundle --name sites --namespace tools --watch shop,blog > sites.yaml";

/// Print the objects that run the controllers folder on a Kubernetes cluster
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Bundle {
    /// The name of the Deployment, and of what goes with it
    #[arg(long, default_value = "setpoint", value_parser = dns_label)]
    name: String,
    /// The namespace that the Deployment runs in
    #[arg(short, long, default_value = "default", value_parser = dns_label)]
    namespace: String,
    /// An image built from Setpoint's Containerfile
    #[arg(long, default_value = concat!("setpoint:", env!("CARGO_PKG_VERSION")))]
    image: String,
    /// How many replicas; one leads, and the others stand by
    #[arg(long, value_name = "N", default_value_t = 1)]
    replicas: u16,
    /// Controllers to leave out
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    disable: Vec<String>,
    /// Kinds that something else defines on the cluster, so that no definition is printed
    #[arg(long, value_name = "KIND,…", value_delimiter = ',')]
    existing: Vec<String>,
    #[command(flatten)]
    scope: ClusterScope,
}

impl Bundle {
    pub fn run(self, folders: &Folders) -> Outcome {
        let sources = folders.sources()?;
        let choice = Choice { enabled: Some(self.scope.enable.clone()), disabled: self.disable.clone() };
        choice.check(&sources).map_err(Failure::Usage)?;
        let loaded = script::load(&sources, |name| choice.includes(&sources, name)).into_iter().map(|(_, it)| it);
        let scripts: Vec<_> = loaded.collect::<Result<_, _>>().map_err(|error| Failure::Located(error.into()))?;
        let mut remarks = choice.remarks(&sources);
        if scripts.is_empty() && self.scope.enable.is_empty() {
            return Err(Failure::new(remarks.join("\n")));
        }

        let kinds = Registry::new();
        let definitions = self.definitions(folders, &scripts, &kinds, &mut remarks);
        let (rights, doubts) = rights::needed(&scripts, &choice, &kinds);
        let obstacles = portable::obstacles(&folders.manifests, &kinds);
        let found =
            doubts.into_iter().chain(scripts.iter().flat_map(|script| local_dependencies(script))).chain(obstacles);
        remarks.extend(found.map(|diagnostic| diagnostic.to_string()));

        let has_rules = scripts.iter().any(|script| script.controls.rules.is_some());
        let mut objects = self.objects(definitions, &rights, &objects::files(&scripts)?, has_rules);
        if has_rules {
            objects.extend(self.webhooks(&scripts, &kinds));
        }
        let documents: Vec<String> = objects.into_iter().map(|object| yaml::render(&object.into())).collect();
        print_line(documents.join("---\n").trim_end());
        remarks.iter().for_each(warn);
        Ok(())
    }

    /// The definitions to print. All definitions are added to `kinds`. One in the manifests folder wins over a script's.
    fn definitions(
        &self,
        folders: &Folders,
        scripts: &[Arc<Script>],
        kinds: &Registry,
        remarks: &mut Vec<String>,
    ) -> Vec<Map> {
        let mut all = portable::definitions(&folders.manifests);
        all.iter().for_each(|definition| kinds.redefine(None, Some(definition)));
        let is_wanted =
            |definition: &Map| !self.existing.iter().any(|kind| definition["spec"]["names"]["kind"] == kind.as_str());
        for (script, definition) in script::definitions(scripts) {
            let Some(id) = script.controls.kind.filter(|id| kinds.by_id(*id).is_none()) else { continue };
            if !script.controls.describes_kind && is_wanted(&definition) {
                remarks.push(format!(
                    "{}: the bundle defines {1} with no schema; if the cluster has that kind already, pass --existing {1}",
                    script.unit.label,
                    id.name()
                ));
            }
            all.push(Object(definition));
            kinds.redefine(None, all.last());
        }
        all.into_iter().map(|definition| definition.0).filter(is_wanted).collect()
    }
}

/// What ties a user's script to this machine.
fn local_dependencies(script: &Script) -> Vec<Diagnostic> {
    static HOST: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"\bimage"?\s*[:=]\s*["`]host[":`]"#).expect("valid"));
    let mut found = Vec::new();
    for file in script.unit.all_layers().filter(|layer| !layer.is_built_in) {
        found.extend(HOST.find_iter(&file.text).map(|at| {
            let (line, column) = yaml::line_and_column(&file.text, at.start());
            let message = "a Pod with `image: host` can't start on a cluster";
            Diagnostic::new(&file.label, message).at(line, column, None).hint("name a container image")
        }));
    }
    if script.controls.requests.is_some() {
        found.push(script.at_controls("its `requests` are taken only on one machine, and not on a cluster".into()));
    }
    // What the built-in App reads is named with the manifests that ask for it.
    if !script.controls.effects.is_empty() && (!script.is_built_in() || script.controls.effects.calls_others()) {
        let message = "its effects will start in the Pod, whose files, programs and 127.0.0.1 are not this machine's";
        found.push(script.at_controls(message.into()));
    }
    found
}
