//! What failed runs have shown about a port that is taken, kept for the next run of the same container.

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::linux::sockets::Protocol;
use crate::object::{Object, Str, Uid};

/// Past this all are forgotten, which costs each of those containers one more failure.
const MOST_FINDINGS: usize = 1024;

#[derive(Clone, PartialEq)]
pub enum Finding {
    /// It failed while another socket had a port that it declares. Its next run's calls to `bind` are to be watched.
    Suspected,
    /// It was seen to bind these ports on every address, and only the proxy was in its way.
    Confirmed(Vec<(Protocol, u16)>),
}

/// By container name and the uid of the Pod's controller, if it has one: a Job retries with a new Pod.
#[derive(Default)]
pub struct PortConflicts(Mutex<HashMap<(Uid, Str), Finding>>);

fn key(pod: &Object, container: &str) -> (Uid, Str) {
    (pod.controller().unwrap_or(pod.metadata())["uid"].text(), container.into())
}

impl PortConflicts {
    pub fn note(&self, pod: &Object, container: &str, finding: Finding) {
        let mut findings = self.0.lock();
        if findings.len() >= MOST_FINDINGS {
            findings.clear();
        }
        findings.insert(key(pod, container), finding);
    }

    pub fn take(&self, pod: &Object, container: &str) -> Option<Finding> {
        self.0.lock().remove(&key(pod, container))
    }
}
