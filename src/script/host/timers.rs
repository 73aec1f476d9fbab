//! The clock, and what outlasts a pass: its timer and its scratch value.

use jiff::Timestamp;
use rhai::plugin::*;

use crate::object::size;
use crate::script::pass::{self, Pass};
use crate::script::value::{ScriptResult, to_duration, to_dynamic, to_time, to_value};

/// The table and the name of the note that `run_selection` gives.
pub const SELECTION_NOTE: (&str, &str) = ("daemon", "selection");
/// The same for where the state folder was when a daemon last used it.
pub const STATE_FOLDER_NOTE: (&str, &str) = ("daemon", "state-folder");
const LARGEST_SCRATCH: usize = 256 << 10;

impl Pass {
    /// Of several timers, the earliest counts.
    pub(super) fn wake_at(&mut self, time: Timestamp) -> ScriptResult<()> {
        self.subject()?;
        self.wake = Some(self.wake.map_or(time, |set| set.min(time)));
        Ok(())
    }
}

#[export_module]
pub mod functions {
    /// The time, in whole seconds since 1970.
    #[rhai_fn(return_raw, volatile)]
    pub fn now() -> ScriptResult<i64> {
        pass::with(|pass| Ok(pass.store.now().as_second()))
    }

    /// How the daemon was started, as `#{ since, names }`: a timestamp with microseconds, and the names after `setpoint run`.
    /// It is `()` if there were no names.
    #[rhai_fn(return_raw, volatile)]
    pub fn run_selection() -> ScriptResult<Dynamic> {
        pass::with(|pass| Ok(to_dynamic(&pass.store.note(SELECTION_NOTE.0, SELECTION_NOTE.1).unwrap_or_default())))
    }

    /// The absolute path of the daemon's state folder, for files that belong with it. Where no daemon has run, as in a test,
    /// it is `".setpoint"`.
    #[rhai_fn(return_raw, volatile)]
    pub fn state_folder() -> ScriptResult<String> {
        let (table, key) = STATE_FOLDER_NOTE;
        pass::with(|pass| Ok(pass.store.note(table, key).map_or(".setpoint".into(), |path| path.str().into())))
    }

    /// Runs the pass again after this many seconds, or after a time such as `"5m"` or `"250ms"`, unless something wakes
    /// it sooner. Each pass sets its timer anew.
    #[rhai_fn(return_raw, volatile)]
    pub fn wake_after(duration: Dynamic) -> ScriptResult<()> {
        let duration = to_duration(&duration)?;
        pass::repeatable(|pass| pass.wake_at(pass.store.now() + duration))
    }

    /// As `wake_after`, for a time in seconds since 1970 or a timestamp.
    #[rhai_fn(return_raw, volatile)]
    pub fn wake_at(time: Dynamic) -> ScriptResult<()> {
        let time = to_time(&time)?;
        pass::repeatable(|pass| pass.wake_at(time))
    }

    /// Whether this time has come. If not, the pass runs again when it has.
    ///
    /// ```rhai
    /// if has_come(time(trial.metadata.creationTimestamp) + duration("30d")) { delete(trial) }
    /// ```
    #[rhai_fn(return_raw, volatile)]
    pub fn has_come(time: Dynamic) -> ScriptResult<bool> {
        let time = to_time(&time)?;
        pass::repeatable(|pass| if pass.store.now() >= time { Ok(true) } else { pass.wake_at(time).map(|()| false) })
    }

    /// Keeps a small value for this object's later passes. It wakes nothing, and a restart loses it.
    #[rhai_fn(return_raw, volatile)]
    pub fn remember(value: Dynamic) -> ScriptResult<()> {
        let value = to_value(&value)?;
        if !size::measure(&map! { "": &value }).is_ok_and(|bytes| bytes <= LARGEST_SCRATCH) {
            return Err(
                format!("at most {} KiB can be remembered; keep more in an object", LARGEST_SCRATCH >> 10).into()
            );
        }
        pass::with(|pass| {
            pass.subject()?;
            pass.memory.scratch = value;
            Ok(())
        })
    }

    /// The value last given to `remember` for this object, or `()`.
    #[rhai_fn(return_raw, volatile)]
    pub fn recall() -> ScriptResult<Dynamic> {
        pass::with(|pass| Ok(to_dynamic(&pass.memory.scratch)))
    }
}
