//! Holds back a Pod's start until those that it comes after are ready, and their stop until it has ended.
//!
//! It goes by what this agent has seen, since after a restart the statuses in the store are those of the last run.

use foldhash::{HashMap, HashSet};
use tokio::sync::watch;

use crate::object::{Object, Str, Uid};

/// On a Pod: values of the label `app`, with commas between. Each must have a ready Pod in the namespace.
const AFTER_ANNOTATION: &str = "setpoint.local/after";

#[derive(Clone, PartialEq)]
pub struct Member {
    namespace: Str,
    app: Str,
    after: Vec<Str>,
    pub is_ready: bool,
    pub is_running: bool,
    /// It has been deleted, though it may not have been signalled yet.
    pub is_leaving: bool,
}

impl Member {
    pub fn of(pod: &Object) -> Self {
        let after = pod.annotation(AFTER_ANNOTATION).unwrap_or_default().split(',').map(str::trim);
        Self {
            namespace: pod.namespace().into(),
            app: pod.labels()["app"].text(),
            after: after.filter(|name| !name.is_empty()).map(Str::from).collect(),
            is_ready: false,
            is_running: false,
            is_leaving: false,
        }
    }

    pub fn comes_after_others(&self) -> bool {
        !self.after.is_empty()
    }

    fn comes_after(&self, other: &Self) -> bool {
        self.namespace == other.namespace && self.after.contains(&other.app)
    }
}

#[derive(Default)]
pub struct Members {
    /// By namespace and app.
    ready: HashMap<(Str, Str), HashSet<Uid>>,
    /// The running Pods that come after others. Most machines have none.
    followers: HashMap<Uid, Member>,
}

impl Members {
    /// The first app that this Pod has to wait for.
    pub fn awaited_by<'a>(&self, pod: &'a Member) -> Option<&'a Str> {
        pod.after.iter().find(|app| !self.ready.contains_key(&(pod.namespace.clone(), (*app).clone())))
    }

    /// Whether a Pod that comes after this one is to end first. With `all_stop` each is, and otherwise those that are leaving.
    pub fn is_needed(&self, pod: &Member, all_stop: bool) -> bool {
        let mut behind =
            self.followers.values().filter(|other| other.comes_after(pod) && (all_stop || other.is_leaving));
        behind.any(|other| !self.leads_to(pod, other))
    }

    /// Whether `from` comes after `to`, through any others. Pods in a circle would wait for ever.
    fn leads_to(&self, from: &Member, to: &Member) -> bool {
        let (mut unvisited, mut next) = (Vec::from_iter(self.followers.values()), vec![from]);
        while let Some(pod) = next.pop() {
            if pod.comes_after(to) {
                return true;
            }
            next.extend(unvisited.extract_if(.., |other| pod.comes_after(other)));
        }
        false
    }
}

#[derive(Default)]
pub struct Order(watch::Sender<Members>);

impl Order {
    pub fn subscribe(&self) -> watch::Receiver<Members> {
        self.0.subscribe()
    }

    pub fn update(&self, uid: &Uid, member: &Member) {
        self.0.send_if_modified(|members| {
            let key = (member.namespace.clone(), member.app.clone());
            let ready = members.ready.entry(key.clone()).or_default();
            let was_ready = !ready.is_empty();
            _ = if member.is_ready { ready.insert(uid.clone()) } else { ready.remove(uid) };
            let is_ready = !ready.is_empty();
            if !is_ready {
                members.ready.remove(&key);
            }
            let now = (member.is_running && member.comes_after_others()).then(|| member.clone());
            let before = members.followers.remove(uid);
            members.followers.extend(now.clone().map(|member| (uid.clone(), member)));
            was_ready != is_ready || before != now
        });
    }
}
