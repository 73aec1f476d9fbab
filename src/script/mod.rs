//! The Rhai engine, the functions that scripts call, and loading and checking scripts. Depends on `store`.

mod library;
pub mod value;
