//! `setpoint controllers new`.

use clap::Args;

use super::write_new;
use crate::cli::{Failure, Folders, Outcome};
use crate::kinds::names;
use crate::script::{Sources, define_kinds, load, plural_of};
use crate::store::{Environment, Store};

/// Write a working controller for a new kind, with a manifest and a test; or a rule
#[derive(Args)]
#[command(
    after_help = "Examples:\n  setpoint controllers new Website --api-version shop.example.com/v1\n  setpoint controllers new --rule require-team"
)]
pub struct New {
    /// The kind's name, such as Website; with --rule, the rule's, such as require-team
    #[arg(value_name = "NAME")]
    kind: String,
    /// Write a rule, which can refuse or amend writes, and its test
    #[arg(long, conflicts_with = "api_version")]
    rule: bool,
    /// The kind's group and version
    #[arg(long, value_name = "GROUP/VERSION", default_value = "example.com/v1")]
    api_version: String,
}

impl New {
    pub fn run(self, folders: &Folders) -> Outcome {
        if self.rule {
            return new_rule(folders, &self.kind.to_lowercase());
        }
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

fn new_rule(folders: &Folders, name: &str) -> Outcome {
    if names::dns_label(name).is_err() {
        return Err(Failure::Usage(format!(
            "{name:?} can't be a rule's name; use letters, digits and -, as in require-team"
        )));
    }
    if Sources::built_in(&format!("{name}.rhai")).is_some() {
        return Err(Failure::new(format!(
            "{name} is a built-in script, which a rule of that name would replace; choose another, such as {name}-labels"
        )));
    }
    let files = [
        (folders.controllers.join(format!("{name}.rhai")), include_str!("new/rule.rhai.in")),
        (folders.controllers.join(format!("{name}.test.rhai")), include_str!("new/rule-test.rhai.in")),
    ];
    write_new(&files, "move it away, or choose another name")?;
    eprintln!("next: `setpoint test`; then `setpoint check` shows what the rule makes of your manifests");
    Ok(())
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
