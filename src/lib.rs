//! Kubernetes' control loop as one small daemon. The product is the `setpoint` program; this library only holds it.

#[macro_use]
mod object;

mod allocator;
mod api;
mod cli;
mod cluster;
mod daemon;
mod folder;
mod handlers;
mod health;
mod kinds;
mod linux;
mod loopback;
mod lsp;
mod node;
mod proxy;
mod reconcile;
mod rules;
mod sandbox;
mod scheduler;
mod script;
mod sensors;
mod store;
mod textfile;
mod tls;

/// Runs the `setpoint` program with this process's arguments.
pub fn main() -> std::process::ExitCode {
    node::run_as_shim_if_asked();
    proxy::run_as_holder_if_asked();
    cli::main()
}
