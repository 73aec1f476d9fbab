//! What is particular to Linux: raw system calls, and what /proc and /sys say. Depends on no other module.

pub mod binds;
pub mod cgroup;
pub mod descriptors;
pub mod namespaces;
pub mod procfs;
pub mod shortage;
pub mod sockets;
pub mod syscalls;
pub mod system;
