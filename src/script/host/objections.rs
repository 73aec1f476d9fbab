//! What a rule says about the object that it is shown.

use rhai::plugin::*;

use crate::script::pass::{self, Pass};
use crate::script::value::ScriptResult;

/// More would only bury the first ones.
const MOST: usize = 100;
const LONGEST: usize = 1000;

impl Pass {
    pub(super) fn object_to(&mut self, denies: bool, path: &str, message: &str) -> ScriptResult<()> {
        let [path, message] = [path, message].map(|text| {
            let hidden = self.secrets.hide(text);
            hidden[..hidden.floor_char_boundary(LONGEST)].to_owned()
        });
        let rule = self.rule.as_mut().ok_or("only a rule's `validate` or `mutate` can call this")?;
        let said = if denies { &mut rule.denials } else { &mut rule.warnings };
        if said.len() < MOST {
            said.push((path, message));
        }
        Ok(())
    }
}

#[export_module]
pub mod functions {
    /// Refuses the write, once the rule has run to its end. `path` names the field at fault, so that the error can
    /// point at its line.
    ///
    /// ```rhai
    /// deny(`spec.containers[${index}].image`, "pin it to a version");
    /// ```
    #[rhai_fn(return_raw, volatile, name = "deny")]
    pub fn deny_at(path: &str, message: &str) -> ScriptResult<()> {
        pass::with(|pass| pass.object_to(true, path, message))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn deny(message: &str) -> ScriptResult<()> {
        deny_at("", message)
    }

    /// As `deny`, but the write goes through and its writer gets a warning. It too can take a path first.
    #[rhai_fn(return_raw, volatile)]
    pub fn warn(message: &str) -> ScriptResult<()> {
        pass::with(|pass| pass.object_to(false, "", message))
    }
}
