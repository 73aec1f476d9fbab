//! The processes that hold containers while the daemon comes and goes. No store, no tokio, no threads.
//!
//! The daemon starts one *keeper*, a second copy of this program, which forks a *shim* for each container
//! and each `exec`. A shim adopts whatever its command leaves behind, writes the output and the exit code
//! to disk, and ends only after its last descendant.
//!
//! Forked shims share every page that neither they nor the keeper write to. Both therefore stay away from
//! the heap on their usual paths, and leave it to the command's own process to read the [`Launch`].

mod binds;
pub mod console;
mod container;
mod descendants;
mod exec;
mod keeper;
mod launch;
pub mod message;
pub mod output;
pub mod record;
mod shells;
mod sockets;

pub use container::{KILL, TERMINATE, TERMINATE_ALL};
pub use launch::{Launch, Mounts, START_FAILED, User};

/// The keeper's `argv[0]`, by which it knows its role.
pub const KEEPER_NAME: &str = "pod-keeper";

/// Never returns if this process was started as the keeper.
pub fn run_as_shim_if_asked() {
    if std::env::args_os().next().is_some_and(|name| name == KEEPER_NAME) {
        crate::linux::syscalls::exit(i32::from(keeper::run().is_err()));
    }
}
