//! What a controller says about its object: status, conditions and Events.

use rhai::plugin::*;

use super::writes::{retried_or_thrown, thrown};
use crate::object::{Map, Object, condition};
use crate::script::limits::{self, Halt};
use crate::script::pass::{self, Pass};
use crate::script::value::{ScriptResult, to_map};
use crate::script::write_log::Line;
use crate::store::{Event, Reason, Subresource};

const ATTEMPTS: usize = 5;

impl Pass {
    /// Writes the status that `change` makes of the present one. If it gives `false`, the pass starts over.
    fn update_status(&mut self, line: Option<Line>, change: impl Fn(&mut Map) -> bool) -> ScriptResult<()> {
        let subject = self.subject()?;
        let (kind, key, read) = (subject.kind.clone(), subject.key.clone(), subject.object.clone());
        let subresource = if kind.has_status { Subresource::Status } else { Subresource::None };
        // Without the subresource, a status write raises the generation itself.
        let observes = kind.has_status && read.generation() > 0 && kind.has_status_field("observedGeneration");
        let mut held = self.store.get(&key);
        for _ in 0..ATTEMPTS {
            let Some(base) = held.filter(|held| held.uid() == read.uid()).map(|held| kind.present(held)) else { break };
            let mut status = base["status"].as_map().cloned().unwrap_or_default();
            if !change(&mut status) {
                break;
            }
            if observes {
                status.set("observedGeneration", read.generation());
            }
            let mut new = base.clone();
            new.set("status", status);
            if new == base || is_same_once_stored(&kind, &new, &base) {
                return Ok(());
            }
            match self.revise_subject(&base, new, subresource, line.clone())? {
                Err(refusal) if refusal.reason == Reason::Conflict => {
                    held = self.store.fetch(&key).map_err(|refusal| thrown(&refusal))?
                }
                outcome => return outcome.map_err(retried_or_thrown),
            }
        }
        Err(limits::halt(Halt::Conflict))
    }

    fn set_status(&mut self, fields: &Map, line: Option<Line>) -> ScriptResult<()> {
        let seen = self.subject()?.latest["status"].clone();
        self.update_status(line, |status| {
            let is_current = fields.keys().all(|field| status[field] == seen[field.as_str()]);
            fields.iter().for_each(|(field, value)| status.set_or_remove(field, value));
            is_current
        })
    }

    fn set_condition(&mut self, mut condition: Map, line: Option<Line>) -> ScriptResult<()> {
        let (subject, now) = (self.subject()?, self.store.now());
        if subject.kind.has_status && subject.kind.has_condition_field("observedGeneration") {
            condition
                .set_or_remove("observedGeneration", Some(subject.object.generation()).filter(|number| *number > 0));
        }
        self.update_status(line, |status| {
            // Fields that others have put on the condition stay.
            let held = status["conditions"].item_with("type", condition["type"].str());
            let mut new = held.as_map().cloned().unwrap_or_default();
            condition.iter().for_each(|(field, value)| new.set(field, value));
            condition::set(status, new, now);
            true
        })
    }

    pub(super) fn record(&self, is_warning: bool, reason: &str, message: &str) -> ScriptResult<()> {
        let message = &self.secrets.hide(message);
        self.store.record(Event { about: &self.subject()?.object, is_warning, reason, message, source: &self.writer });
        Ok(())
    }
}

/// Most built-in statuses leave out their zeros, so the same figures would look new in every pass.
fn is_same_once_stored(kind: &crate::kinds::Kind, new: &Object, base: &Object) -> bool {
    let mut stored = new.0.clone();
    kind.conform(&mut stored, Some(base)).is_ok_and(|unknown| unknown.is_empty() && stored == base.0)
}

#[export_module]
pub mod functions {
    /// Sets these fields of the object's status at once, and keeps `observedGeneration`. `()` removes a field, and
    /// fields that are not named stay.
    #[rhai_fn(return_raw, volatile)]
    pub fn set_status(call: NativeCallContext, fields: Dynamic) -> ScriptResult<()> {
        let fields = to_map(&fields)?;
        pass::with(|pass| pass.set_status(&fields, Line::of(&call)))
    }

    /// Sets one condition in the object's status. `ok` is `true`, `false`, or `()` for unknown. The transition time
    /// moves only when `ok` does.
    #[rhai_fn(return_raw, volatile)]
    pub fn set_condition(
        call: NativeCallContext,
        r#type: &str,
        ok: Dynamic,
        reason: &str,
        message: &str,
    ) -> ScriptResult<()> {
        let status = match ok.as_bool() {
            Ok(true) => "True",
            Ok(false) => "False",
            Err(_) if ok.is_unit() => "Unknown",
            Err(_) => return Err("a condition is true, false, or () for unknown".into()),
        };
        pass::with(|pass| {
            let condition =
                map! { "message": pass.secrets.hide(message), "reason": reason, "status": status, "type": r#type };
            pass.set_condition(condition, Line::of(&call))
        })
    }

    /// Takes a condition out of the object's status.
    #[rhai_fn(return_raw, volatile)]
    pub fn remove_condition(call: NativeCallContext, r#type: &str) -> ScriptResult<()> {
        pass::with(|pass| {
            pass.update_status(Line::of(&call), |status| {
                condition::remove(status, r#type);
                true
            })
        })
    }

    /// Records an Event about the object. `reason` is one CamelCase word. Repeats are folded into a count.
    #[rhai_fn(return_raw, volatile)]
    pub fn event(reason: &str, message: &str) -> ScriptResult<()> {
        pass::with(|pass| pass.record(false, reason, message))
    }

    /// As `event`, for a Warning. In a rule, `warn` is [another function](#in-rules).
    #[rhai_fn(return_raw, volatile)]
    pub fn warn(reason: &str, message: &str) -> ScriptResult<()> {
        pass::with(|pass| match pass.rule {
            Some(_) => pass.object_to(false, reason, message),
            None => pass.record(true, reason, message),
        })
    }
}
