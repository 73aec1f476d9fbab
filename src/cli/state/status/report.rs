//! All that `status` asks the daemon, what it adds up to, and how it is printed.

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cli::client::{Client, ClientError};
use crate::cli::output::{Painter, Style, clean, counted, print_line};
use crate::folder::{Drift, HealthReport, Remark, Report, Unhealthy};
use crate::health::Crash;
use crate::kinds::HealthStatus;
use crate::object::Diagnostic;
use crate::reconcile::Failing;

/// So that all fits on a screen. JSON has everything.
const MOST_LINES: usize = 10;
const MOST_DRAWN: usize = 3;

/// Its fields are those of `-o json`.
#[derive(Serialize)]
pub struct StatusReport {
    pub healthy: bool,
    folder: Report,
    pub scripts: Scripts,
    pub workloads: HealthReport,
    pub drift: Vec<Drift>,
    /// How many stored objects break a rule.
    pub offenders: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Scripts {
    errors: Vec<Diagnostic>,
    failing: Vec<Failing>,
    /// Passes that are due or running.
    pub busy: usize,
}

/// The state of the project as a whole, as far as a deploy is concerned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overall {
    Healthy,
    Progressing,
    /// It is waiting for a program that keeps crashing.
    CrashLoop,
    /// Nothing is under way, but something waits or is being retried.
    Stalled,
    Broken,
}

pub fn fetch<T: DeserializeOwned>(client: &Client, report: &str) -> Result<T, ClientError> {
    let reply = client.open(crate::cli::client::JSON, &format!("/setpoint/v1/{report}"), &[])?;
    serde_json::from_reader(reply).map_err(|error| ClientError::Connection(error.to_string()))
}

impl StatusReport {
    pub fn fetch(client: &Client) -> Result<Self, ClientError> {
        // Scripts come first, as one that was just saved may define a kind that the folder uses.
        fetch::<Scripts>(client, "controllers")?;
        let folder = fetch(client, "folder")?;
        let scripts = fetch(client, "controllers")?;
        Ok(Self {
            healthy: false,
            folder,
            scripts,
            workloads: fetch(client, "health")?,
            drift: Vec::new(),
            offenders: 0,
        })
    }

    pub fn under_way(&self) -> impl Iterator<Item = &Remark> {
        self.folder.pending.iter().chain(self.workloads.progressing.iter().map(|it| &it.remark))
    }

    /// Those that hold up or fail a deploy.
    pub fn crashes(&self) -> impl Iterator<Item = &Crash> {
        self.workloads.progressing.iter().chain(&self.workloads.failed).filter_map(|it| it.crash.as_ref())
    }

    /// The objects in trouble, as in `Deployment/web`. With `counts_slow`, also those that are only under way.
    pub fn failing(&self, counts_slow: bool) -> HashSet<&str> {
        let all = self.workloads.progressing.iter().chain(&self.workloads.failed);
        all.filter(|it| counts_slow || it.status != Some(HealthStatus::Progressing))
            .map(|it| it.remark.object.as_str())
            .collect()
    }

    pub fn is_rolling_out(&self) -> bool {
        let is_workload = |it: &&Unhealthy| {
            ["Deployment", "StatefulSet", "DaemonSet"].iter().any(|kind| it.remark.object.starts_with(kind))
        };
        self.workloads
            .progressing
            .iter()
            .filter(is_workload)
            .any(|it| !it.crash.as_ref().is_some_and(|crash| crash.is_loop))
    }

    pub fn overall(&self) -> Overall {
        let Self { folder, scripts, workloads, .. } = self;
        let faults = folder.errors.len() + folder.held.len() + scripts.errors.len() + workloads.failed.len();
        match () {
            () if folder.disk_fault.is_some() => Overall::Broken,
            // A file that is half written has errors, and a failed Job may be about to go.
            () if !folder.pending.is_empty() => Overall::Progressing,
            () if faults > 0 => Overall::Broken,
            () if self.crashes().any(|crash| crash.is_loop) => Overall::CrashLoop,
            () if !workloads.progressing.is_empty() => Overall::Progressing,
            () if !folder.waiting.is_empty() || !scripts.failing.is_empty() => Overall::Stalled,
            () => Overall::Healthy,
        }
    }

    pub fn print(&self) {
        let Self { folder, scripts, workloads, .. } = self;
        let errors = Diagnostic::grouped(folder.errors.iter().chain(&scripts.errors));
        let is_failing = |it: &&Unhealthy| it.status == Some(HealthStatus::Degraded);
        let (failing, under_way): (Vec<_>, Vec<_>) = workloads.progressing.iter().partition(is_failing);
        errors.iter().take(MOST_DRAWN).for_each(|error| print_line(format_args!("{}\n", error.render())));
        section("More errors", Style::Red, errors.iter().skip(MOST_DRAWN));
        section("Disk", Style::Red, &folder.disk_fault);
        section("Not deleted", Style::Red, &folder.held);
        section("Failed", Style::Red, &workloads.failed);
        section("Failing, and being retried", Style::Red, &failing);
        section("Failing on a schedule", Style::Red, &workloads.scheduled);
        section("Failing scripts", Style::Red, &scripts.failing);
        section("Waiting", Style::Yellow, summed_up(&folder.waiting));
        section("Under way", Style::Yellow, folder.pending.iter().chain(under_way.iter().map(|it| &it.remark)));
        section("Warnings", Style::Yellow, Diagnostic::grouped(&folder.warnings));
        section("Changed through the API", Style::Cyan, &self.drift);
        let offenders = (self.offenders > 0).then(|| {
            let verb = if self.offenders == 1 { "breaks" } else { "break" };
            format!("{} {verb} a rule; see `setpoint audit`", counted(self.offenders, "stored object"))
        });
        section("Rules", Style::Yellow, offenders);
        let (style, overall) = match self.overall() {
            Overall::Healthy if workloads.scheduled.is_empty() => (Style::Green, "applied and healthy"),
            Overall::Healthy => (Style::Red, "applied, but a scheduled run is failing"),
            Overall::Progressing if failing.is_empty() => (Style::Yellow, "not settled yet"),
            _ => (Style::Red, "needs attention"),
        };
        let (objects, files) = (counted(folder.objects, "object"), counted(folder.files, "file"));
        print_line(format_args!("{objects} in {files}: {}", Painter::stdout().paint(style, overall)));
    }
}

/// One line for the objects that wait for the same thing.
fn summed_up(waiting: &[Remark]) -> Vec<String> {
    let mut sorted: Vec<_> = waiting.iter().collect();
    sorted.sort_by_key(|remark| &remark.reason);
    let lines = |alike: &[&Remark]| match alike.len() {
        0..3 => alike.iter().map(ToString::to_string).collect(),
        count => vec![format!("{}; {} more objects wait for the same", alike[0], count - 1)],
    };
    sorted.chunk_by(|a, b| a.reason == b.reason).flat_map(lines).collect()
}

fn section(title: &str, style: Style, items: impl IntoIterator<Item = impl ToString>) {
    let mut items = items.into_iter().peekable();
    if items.peek().is_none() {
        return;
    }
    print_line(Painter::stdout().paint(style, format_args!("{title}:")));
    items.by_ref().take(MOST_LINES).for_each(|item| print_line(format_args!("  {}", clean(&item.to_string()))));
    match items.count() {
        0 => print_line(""),
        more => print_line(format_args!("  and {more} more, which `-o json` shows\n")),
    }
}
