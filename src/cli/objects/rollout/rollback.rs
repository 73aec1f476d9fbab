//! What `status --wait --rollback` does about a deploy that has failed.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::revisions::Revision;
use super::{KINDS, Workload};
use crate::cli::Failure;
use crate::cli::client::{Client, Resource};
use crate::cli::output::{Output, clean, warn};
use crate::object::{KindId, time};

/// A revision that once rolled out, and is older than this, fails for some other reason than its deploy.
const RECENT: SignedDuration = SignedDuration::from_mins(10);

/// Takes back each workload whose build has failed, or that is among the `unhealthy` with a new revision. Those in `done`
/// are left alone, and it adds to them. Says whether it has changed any.
pub fn take_back(client: &Client, unhealthy: &HashSet<&str>, done: &mut HashSet<String>) -> Result<bool, Failure> {
    let (mut has_changed, output) = (false, Output::default());
    for kind in KINDS {
        let resource = Resource::known("apps/v1", kind);
        for object in client.list(&resource, None, &[])? {
            let key = object.key(KindId::new("apps", kind)).to_string();
            let workload = Workload { client, resource: resource.clone(), object, output: &output };
            let has_failed_build = workload.has_failed_build()?;
            if !has_failed_build && !unhealthy.contains(key.as_str()) || !done.insert(key) {
                continue;
            }
            let revisions = workload.revisions()?;
            let target = if has_failed_build {
                workload.present_in(&revisions).ok_or("it has no revision")
            } else {
                workload.last_good(&revisions)
            };
            match target {
                Ok(target) => {
                    let (label, _) = workload.restore(target)?;
                    eprintln!("{} rolled back to revision {}", clean(&label), target.revision);
                    has_changed = true;
                }
                Err(why) => warn(format_args!("{} is not rolled back: {why}", workload.label())),
            }
        }
    }
    Ok(has_changed)
}

impl Workload<'_> {
    fn last_good<'r>(&self, revisions: &'r [Revision]) -> Result<&'r Revision, &'static str> {
        let made = self.present_in(revisions).and_then(|present| time::parse(&present.created));
        let has_rolled_out = self.object.condition("Progressing")["reason"] == "NewReplicaSetAvailable"
            || self.resource.kind != "Deployment"
                && self.object["status"]["updatedReplicas"] == self.object["status"]["replicas"];
        if has_rolled_out && made.is_some_and(|made| Timestamp::now().duration_since(made) > RECENT) {
            return Err("its revision is not new");
        }
        // After two bad deploys in a row, the good one is that which still serves.
        let earlier = revisions.iter().rev().filter(|revision| revision.template != self.object["spec"]["template"]);
        earlier
            .clone()
            .find(|revision| revision.is_serving)
            .or(earlier.clone().next())
            .ok_or("it has no earlier revision")
    }
}
