//! The Rhai engine, the functions that scripts call, and loading and checking scripts. Depends on `store`.

pub mod compile;
mod controller;
mod controls;
mod definition;
mod engine;
mod error;
mod host;
mod library;
pub mod limits;
pub mod lint;
pub mod needs;
pub mod pass;
pub mod reference;
mod script_set;
mod secrets;
mod shared_map;
mod sources;
pub mod value;
mod write_log;

pub use controller::{Script, load, load_all};
pub use controls::Wake;
pub use definition::{define_kinds, definitions, plural_of};
pub use error::{Blame, ScriptError};
pub use host::{Effect, OWNER_LABEL};
pub use script_set::ScriptSet;
pub use sources::{Origin, Sources};
pub use write_log::{Line, WriteLog, WriteRecord, changed_fields, differences};
