//! A container's limits, and what becomes of them on a machine whose cgroups aren't ours to use.

use std::time::Duration;

use super::{PodConfig, Runtime};
use crate::linux::procfs;
use crate::node::run::Run;
use crate::node::shim::record::Entry;
use crate::object::{Quantity, Value};

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// A file in the folder of a run that a cgroup limits.
const MARK: &str = "limited";

/// A limit of zero is none.
pub fn of(container: &Value, resource: &str) -> Option<Quantity> {
    Some(Quantity::or_zero(&container["resources"]["limits"][resource])).filter(|amount| !amount.is_zero())
}

/// Marks the run as limited by a cgroup, so that no daemon watches its memory.
pub fn leave_to_the_kernel(run_folder: &std::path::Path) -> std::io::Result<()> {
    std::fs::write(run_folder.join(MARK), "")
}

pub fn is_left_to_the_kernel(run: &Run) -> bool {
    run.folder.join(MARK).exists()
}

/// Tells the Pod about each limit that the kernel doesn't enforce.
pub fn warn_of_unenforced(pod: &PodConfig, spec: &Value, has_cgroup: bool) {
    for (resource, _) in spec["resources"]["limits"].entries() {
        let fate = match resource.as_str() {
            "memory" | "cpu" if has_cgroup => continue,
            "memory" => "is checked once a second, since no cgroup is delegated to Setpoint",
            "cpu" => "is not enforced, since no cgroup is delegated to Setpoint",
            _ => "is not enforced",
        };
        pod.warn_once("NotEnforced", &format!("The {resource} limit of container {} {fate}", spec["name"].str()));
    }
    if !pod.object["spec"]["resources"]["limits"].is_empty() {
        pod.warn_once("NotEnforced", "Limits for a whole Pod are not enforced; set them on its containers");
    }
}

/// Stands in for the kernel where no cgroup limits the run. Gives the memory limit once the container is over it, and
/// notes that in the run's record. Gives `None` at once if there is nothing to watch.
pub async fn watch_memory(runtime: &dyn Runtime, spec: &Value, run: &Run) -> Option<Quantity> {
    let limit = of(spec, "memory").filter(|_| !is_left_to_the_kernel(run))?;
    while runtime.processes(run).into_iter().map(procfs::memory).sum::<u64>() <= limit.units() as u64 {
        tokio::time::sleep(CHECK_EVERY).await;
    }
    run.note(Entry::OutOfMemory);
    Some(limit)
}
