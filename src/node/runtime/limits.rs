//! A container's limits, and what becomes of them on a machine whose cgroups aren't ours to use.

use std::time::Duration;

use super::Runtime;
use crate::node::pod::Pod;
use crate::node::procfs;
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

pub fn leave_to_the_kernel(run_folder: &std::path::Path) -> std::io::Result<()> {
    std::fs::write(run_folder.join(MARK), "")
}

pub fn is_left_to_the_kernel(run: &Run) -> bool {
    run.folder.join(MARK).exists()
}

/// Tells the Pod about each limit that the kernel doesn't enforce.
pub fn warn_of_the_rest(pod: &Pod, spec: &Value, has_cgroup: bool) {
    for (resource, _) in spec["resources"]["limits"].entries() {
        let fate = match resource.as_str() {
            "memory" | "cpu" if has_cgroup => continue,
            "memory" => "is checked once a second, since no cgroup is delegated to Setpoint",
            "cpu" => "is not enforced, since no cgroup is delegated to Setpoint",
            _ => "is not enforced",
        };
        pod.warn_once("NotEnforced", &format!("The {resource} limit of container {} {fate}", spec["name"].str()));
    }
    if !pod.object()["spec"]["resources"]["limits"].is_empty() {
        pod.warn_once("NotEnforced", "Limits for a whole Pod are not enforced; set them on its containers");
    }
}

/// Returns at once if there is nothing to watch, and otherwise once it has killed the container.
pub async fn watch_memory(runtime: Runtime, pod: &Pod, spec: &Value, run: &Run) {
    let Some(limit) = of(spec, "memory").filter(|_| !is_left_to_the_kernel(run)) else { return };
    while runtime.processes(run).into_iter().map(procfs::memory).sum::<u64>() <= limit.units() as u64 {
        tokio::time::sleep(CHECK_EVERY).await;
    }
    run.note(Entry::OutOfMemory);
    pod.warn("OOMKilling", &format!("Container {} used more than its memory limit of {limit}", spec["name"].str()));
    runtime.kill(run).await;
}
