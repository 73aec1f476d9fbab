//! What the controllers and the store cost, in Prometheus' text format.

use std::fmt::Write;

use crate::reconcile::Load;
use crate::store::{Query, Store};

pub fn render(store: &Store, loads: &[Load]) -> String {
    type Reading = fn(&Load) -> f64;
    let series: [(&str, &str, &str, Reading); 6] = [
        ("queue_depth", "gauge", "Passes that are due and have not begun.", |load| load.queued as f64),
        ("objects", "gauge", "Objects that the controller looks after.", |load| load.objects as f64),
        ("passes_total", "counter", "Passes run.", |load| load.passes as f64),
        ("pass_seconds_total", "counter", "CPU time spent in passes.", |load| load.cpu_seconds),
        ("errors_total", "counter", "Passes that failed.", |load| load.errors as f64),
        ("writes_total", "counter", "Writes that changed something.", |load| load.writes as f64),
    ];
    let mut text = String::new();
    let mut add = |name: &str, form: &str, help: &str, rows: Vec<(String, f64)>| {
        _ = writeln!(text, "# HELP setpoint_{name} {help}\n# TYPE setpoint_{name} {form}");
        rows.iter().for_each(|(labels, value)| _ = writeln!(text, "setpoint_{name}{labels} {value}"));
    };
    for (name, form, help, read) in series {
        let rows = loads.iter().map(|load| (format!("{{controller=\"{}\"}}", load.name), read(load)));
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
