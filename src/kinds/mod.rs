//! What a kind is: schema, defaults, validation, columns, health. Depends on `object`.
//!
//! `catalog` lists the built-in kinds, each with the `Rules` that its family's module holds.

mod admission_policy;
mod autoscaler;
mod batch;
mod catalog;
mod check;
mod columns;
mod config;
mod custom;
mod event;
mod health;
mod ingress;
mod kind;
mod metadata;
pub mod names;
mod namespace;
mod node;
pub mod pod;
mod policy;
mod rbac;
mod registry;
mod rules;
mod scale;
mod schema;
mod service;
mod storage;
#[cfg(test)]
mod tests;
mod webhook;
mod workload;

pub use config::fold_string_data;
pub use custom::json_path::JsonPath;
pub use health::{Crashes, Health, HealthStatus, has_stale_status};
pub use kind::{Kind, OWN_GROUP, Part};
pub use node::KUBELET_VERSION;
pub use pod::is_host_image;
pub use policy::SYSTEM_PRIORITIES;
pub use registry::Registry;
pub use schema::{Field, Form, Record, Schema, cel};
pub use service::{MOVED_PORTS, has_health_port, has_node_ports, moved_ports};
pub use workload::Rollout;
