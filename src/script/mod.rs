//! The Rhai engine, the functions that scripts call, and loading and checking scripts. Depends on `store`.

pub mod compile;
mod controller;
mod controls;
mod deed;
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
mod roster;
mod secrets;
mod shared_map;
mod sources;
pub mod value;

pub use controller::{Script, load, load_all};
pub use controls::Wake;
pub use deed::{Deed, Deeds, Line, changed_fields, differences};
pub use definition::{define_kinds, definitions, plural_of};
pub use error::{Blame, ScriptError};
pub use host::{Effect, OWNER_LABEL};
pub use roster::Roster;
pub use sources::{Origin, Sources};
