//! `setpoint controllers new`.

use clap::Args;

use super::write_new;
use crate::cli::{Failure, Folders, Outcome};
use crate::script::{Sources, define_kinds, load, plural_of};
use crate::store::{Environment, Store};

/// Write a working controller for a new kind, with a manifest and a test
#[derive(Args)]
#[command(after_help = "Example:\n  setpoint controllers new Website --api-version shop.example.com/v1")]
pub struct New {
    /// The kind's name, such as Website
    kind: String,
    /// The kind's group and version
    #[arg(long, value_name = "GROUP/VERSION", default_value = "example.com/v1")]
    api_version: String,
}

impl New {
    pub fn run(self, folders: &Folders) -> Outcome {
        let mut kind = self.kind.clone();
        if !kind.starts_with(|c: char| c.is_ascii_alphabetic()) || !kind.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(Failure::Usage(format!("{kind:?} can't be a kind; use letters and digits, as in BackupPlan")));
        }
        if !self.api_version.chars().all(|c| c.is_ascii_alphanumeric() || "./-".contains(c)) {
            return Err(Failure::Usage("--api-version is a domain and a version, as in example.com/v1".into()));
        }
        kind[..1].make_ascii_uppercase();
        let name = kind.to_lowercase();
        let fill = |text: &str| {
            text.replace("{Kind}", &kind).replace("{name}", &name).replace("{apiVersion}", &self.api_version)
        };
        let script = fill(include_str!("new/controller.rhai.in"));
        try_out(&folders.sources()?, &kind, &script)?;
        let files = [
            (folders.controllers.join(format!("{name}.rhai")), script),
            (folders.controllers.join(format!("{name}.test.rhai")), fill(include_str!("new/test.rhai.in"))),
            (folders.manifests.join(format!("{name}.yaml")), fill(include_str!("new/manifest.yaml.in"))),
        ];
        write_new(&files, "move it away, or choose another kind")?;
        eprintln!("next: `setpoint test`; then, with `setpoint run` running, `setpoint get {}`", plural_of(&kind));
        Ok(())
    }
}

/// Makes sure that the script would load, and would not take the place of anything built in.
fn try_out(sources: &Sources, kind: &str, script: &str) -> Outcome {
    let (store, name) = (Store::in_memory(Environment::default()), kind.to_lowercase());
    let path = format!("{name}.rhai");
    if Sources::built_in(&path).is_some() {
        return Err(Failure::new(format!(
            "{name} is a built-in controller. To change it, run `setpoint controllers eject {name}`; to add to it, write \
             a script of another name whose CONTROLS names the same kind"
        )));
    }
    if let Some(known) = store.kinds().stored().iter().find(|known| known.name.eq_ignore_ascii_case(kind)) {
        return Err(Failure::new(format!(
            "{0} is a built-in kind. To act on it, write a script that begins: const CONTROLS = #{{ apiVersion: {1:?}, kind: {0:?} }};",
            known.name.as_str(),
            known.api_version.as_str()
        )));
    }
    let loaded =
        load(&sources.with_only([(path, script.into())]), |it| it == name).into_iter().map(|(_, script)| script);
    let scripts: Vec<_> = loaded.collect::<Result<_, _>>().map_err(|error| Failure::Usage(error.message))?;
    define_kinds(&store, &scripts).pop().map_or(Ok(()), |(_, error)| Err(Failure::Usage(error.message)))
}
