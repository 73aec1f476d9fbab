//! Makes this machine's Pods real. Depends on `store`, `proxy` and `linux`, and serves `handlers`.
//!
//! `agent` gives each Pod a worker (`pod`), which takes its containers through one lifecycle whichever `runtime` runs
//! them. Every container is held by a `shim`, so it outlives the daemon. `network` gives Pods addresses and names.

mod agent;
mod archive;
mod context;
mod disk_reserve;
mod events;
mod exec;
mod history;
mod keeper;
mod logs;
mod machine;
mod meter;
mod metrics;
mod network;
mod order;
mod pod;
mod port_conflicts;
mod run;
mod runtime;
mod shim;
pub mod simulated;
mod streams;

pub use crate::proxy::{DoorSettings, close_kept_sockets};
pub use agent::{Agent, Settings};
pub use history::EndedRun;
pub use pod::{running_pods, stop_pods};
pub use shim::run_as_shim_if_asked;
