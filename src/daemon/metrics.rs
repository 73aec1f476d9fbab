//! What the controllers and the store cost, in Prometheus' text format.

use std::fmt::Write;

use crate::reconcile::ControllerStats;
use crate::store::{Query, Store};

pub fn render(store: &Store, stats: &[ControllerStats]) -> String {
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
