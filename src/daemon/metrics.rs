//! What is healthy, and what the controllers and the store cost, in Prometheus' text format.

use std::fmt::Write;

use crate::health::Judge;
use crate::health::verdicts;
use crate::kinds::HealthStatus;
use crate::reconcile::ControllerStats;
use crate::store::Query;

/// A name such as a Role's may hold anything.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

pub fn render(judge: &Judge, stats: &[ControllerStats]) -> String {
    let store = judge.store();
    type Reading = fn(&ControllerStats) -> f64;
    let series: [(&str, &str, &str, Reading); 6] = [
        ("queue_depth", "gauge", "Passes that are due and have not begun.", |stats| stats.queued as f64),
        ("objects", "gauge", "Objects that the controller looks after.", |stats| stats.objects as f64),
        ("passes_total", "counter", "Passes run.", |stats| stats.passes as f64),
        ("pass_seconds_total", "counter", "CPU time spent in passes.", |stats| stats.cpu_seconds),
        ("errors_total", "counter", "Passes that failed.", |stats| stats.errors as f64),
        ("writes_total", "counter", "Writes that changed something.", |stats| stats.writes as f64),
    ];
    let mut text = String::new();
    let mut add = |name: &str, form: &str, help: &str, rows: Vec<(String, f64)>| {
        _ = writeln!(text, "# HELP setpoint_{name} {help}\n# TYPE setpoint_{name} {form}");
        rows.iter().for_each(|(labels, value)| _ = writeln!(text, "setpoint_{name}{labels} {value}"));
    };
    for (name, form, help, read) in series {
        let rows = stats.iter().map(|stats| (format!("{{controller=\"{}\"}}", stats.name), read(stats)));
        add(&format!("controller_{name}"), form, help, rows.collect());
    }
    // On a cluster, this process follows only some kinds, and speaks for none of the workloads.
    if !store.is_remote() {
        let judged: Vec<_> = verdicts(judge).map(|(key, _, verdict)| (key, verdict.status)).collect();
        let with = |status| judged.iter().filter(|(_, its)| *its == status).count() as f64;
        let totals = HealthStatus::ALL.map(|status| (format!("{{status={}}}", quoted(status.name())), with(status)));
        add("objects", "gauge", "Objects that `setpoint status` speaks for, by verdict.", totals.into());
        let rows = judged.iter().map(|(key, status)| {
            let [kind, namespace, name] = [key.kind.name(), &key.namespace, &key.name].map(quoted);
            (format!("{{kind={kind},namespace={namespace},name={name}}}"), f64::from(*status == HealthStatus::Healthy))
        });
        add("object_healthy", "gauge", "1 if the object is healthy, and 0 if not.", rows.collect());
    }
    let counts = store
        .kinds_in_use()
        .into_iter()
        .map(|kind| (format!("{{kind=\"{}\"}}", kind.as_str()), store.count(&Query::all(kind)) as f64));
    add("store_objects", "gauge", "Objects stored.", counts.collect());
    add("store_changes_total", "counter", "Changes committed.", vec![(String::new(), store.version() as f64)]);
    add(
        "store_objects_visited_total",
        "counter",
        "Objects that reads looked at.",
        vec![(String::new(), store.objects_visited() as f64)],
    );
    text
}
