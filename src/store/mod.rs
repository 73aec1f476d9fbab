//! The one place where objects live: admit, commit, index, notify, persist. Depends on `kinds` and `object`.
//!
//! A `Store` is a `Cache`, which answers reads, and a `Writer`, which takes writes. The writer is chosen once, in `open`:
//! `local` admits and commits each write itself, and the `cluster` module's sends it to an API server.

mod activity;
mod admission;
mod cache;
mod change;
mod client;
pub mod disk;
mod draft;
mod identity;
mod interest;
mod journal;
mod local;
#[cfg(test)]
mod model;
mod open;
mod query;
mod refusal;
mod renumber;
mod ruling;
mod watch;
mod write;

pub use activity::{Activity, Busy};
pub use cache::{Actor, Author, Environment, Feed};
pub use change::Change;
pub use client::{AdmissionHook, AdmissionRequest, Event, Provider, Store, Writer};
pub use draft::unchanged_by;
pub use identity::{Network, ServiceAccount};
pub use interest::{InterestId, Interests};
pub use query::Query;
pub use refusal::{Reason, Refusal};
pub use ruling::{Amendment, Fault, RefusedWrite, Ruling};
pub use watch::Watch;
pub use write::{
    DeleteOptions, FOLDER_WRITER, Op, Outcome, Propagation, Purpose, Subresource, UnknownFields, Write, Written,
};
