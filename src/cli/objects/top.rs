//! `setpoint top`.

use std::cmp::Reverse;

use clap::{Args, ValueEnum};

use super::selection::Scope;
use crate::cli::client::Client;
use crate::cli::output::{Output, Table, clean, print_json};
use crate::cli::{Failure, Outcome};
use crate::object::{Object, Quantity};

const EXAMPLES: &str = "\
Examples:
  setpoint top                        Each Pod, the busiest first
  setpoint top pods -A --sort-by memory
  setpoint top nodes";

/// Show the CPU and memory that Pods or Nodes use
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Top {
    /// What to measure
    #[arg(value_enum, default_value = "pods", value_name = "KIND")]
    measured: Measured,
    /// Only this one
    name: Option<String>,
    /// The order of the rows
    #[arg(long, value_enum, default_value = "cpu", value_name = "COLUMN")]
    sort_by: Order,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum Measured {
    #[value(aliases = ["pod", "po"])]
    Pods,
    #[value(aliases = ["node", "no"])]
    Nodes,
}

#[derive(Clone, Copy, ValueEnum)]
enum Order {
    Cpu,
    Memory,
    Name,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Usage<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    name: &'a str,
    cpu_millicores: i64,
    memory_bytes: i64,
}

impl<'a> Usage<'a> {
    fn of(metrics: &'a Object) -> Self {
        let parts =
            || metrics["containers"].items().iter().map(|container| &container["usage"]).chain([&metrics["usage"]]);
        let sum = |resource: &str| parts().map(|usage| Quantity::or_zero(&usage[resource])).sum::<Quantity>();
        let (namespace, name) = (metrics.namespace(), metrics.name());
        Self { namespace, name, cpu_millicores: sum("cpu").millis(), memory_bytes: sum("memory").units() }
    }
}

impl Top {
    pub fn run(self, client: &Client) -> Outcome {
        let (kind, namespaced) = match self.measured {
            Measured::Pods => ("pods", true),
            Measured::Nodes => ("nodes", false),
        };
        let words = Vec::from_iter([format!("{kind}.metrics.k8s.io")].into_iter().chain(self.name.clone()));
        if client.get("/apis/metrics.k8s.io", &[]).is_err_and(|error| error.is_not_found()) {
            return Err(Failure::new("nothing is measured with `--runtime none`"));
        }
        let metrics = self.scope.resolve(client, &words)?;
        let mut rows: Vec<Usage> = metrics.iter().map(|(_, metrics)| Usage::of(metrics)).collect();
        rows.sort_by_key(|usage| {
            let amount = match self.sort_by {
                Order::Cpu => usage.cpu_millicores,
                Order::Memory => usage.memory_bytes,
                Order::Name => 0,
            };
            (Reverse(amount), usage.namespace, usage.name)
        });
        if self.output.is_json() {
            print_json(&rows);
        } else if rows.is_empty() {
            eprintln!("{}", clean(&self.scope.nothing_found(&format!("running {kind}"), namespaced)));
        } else {
            let skipped = usize::from(!(self.scope.all_namespaces && namespaced));
            let mut table = Table::new(&["Namespace", "Name", "CPU", "Memory"][skipped..]);
            for usage in &rows {
                let cpu = format!("{}m", usage.cpu_millicores);
                let memory = format!("{:.1}Mi", usage.memory_bytes as f64 / f64::from(1 << 20));
                table.row(&[usage.namespace, usage.name, &cpu, &memory][skipped..]);
            }
            table.print();
        }
        Ok(())
    }
}
