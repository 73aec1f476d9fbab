//! Makes this machine's Pods and Services real.

pub mod simulated;

/// Returns at once unless this process was started as a shim.
pub fn run_as_shim_if_asked() {}
