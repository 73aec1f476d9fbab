//! The Rhai engine, the functions that scripts call, and loading and checking scripts. Depends on `store`.

pub mod compile;
mod controller;
mod controls;
mod definition;
mod effect;
mod engine;
mod error;
mod guards;
mod host;
mod imports;
mod library;
pub mod limits;
pub mod lint;
pub mod needs;
mod options;
pub mod pass;
pub mod reference;
mod run;
mod schema;
mod script_set;
mod secrets;
mod shared_map;
mod sources;
pub mod value;
mod write_log;

pub use controller::{Script, load, load_all};
pub use definition::{define_kinds, definitions};
pub use effect::Effect;
pub use error::{ErrorClass, ScriptError};
pub use host::{OWNER_LABEL, leftovers};
pub use options::Wake;
pub use run::run_pass;
pub use schema::plural_of;
pub use script_set::ScriptSet;
pub use sources::{Origin, Sources};
pub use write_log::{Line, WriteLog, WriteRecord, changed_fields, differences};
