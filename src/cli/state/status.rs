//! `setpoint status`: is the folder applied, and is what it asks for healthy?

use std::time::{Duration, Instant};

use clap::Args;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cli::client::{Client, ClientError};
use crate::cli::objects::parse_duration;
use crate::cli::output::{Output, Painter, Progress, Style, clean, counted, print_json, print_line};
use crate::cli::{Failure, Folders, Outcome};
use crate::folder::{Drift, HealthReport, Remark, Report};
use crate::object::Diagnostic;
use crate::reconcile::Failing;

const EXAMPLES: &str = "\
Exits with 0 if the folder is applied and healthy, and with 1 if not.

Examples:
  setpoint status                      What is wrong or under way, if anything
  git pull && setpoint status --wait   Deploy, and fail if it doesn't work out";

/// So that all fits on a screen. JSON has everything.
const MOST_LINES: usize = 10;
const MOST_DRAWN: usize = 3;
/// A good answer must hold this long, as a process that is about to crash is ready for an instant.
const STEADY: Duration = Duration::from_millis(150);
/// How long `--wait` lets a stalled project recover, and how long it waits for the controllers of a healthy one to idle.
const PATIENCE: Duration = Duration::from_secs(3);

/// Say whether the folder is applied and healthy
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Status {
    /// Block until the folder, as it is now, has settled
    #[arg(long)]
    wait: bool,
    /// Give up waiting after this long, such as 90s or 10m
    #[arg(long, value_name = "TIME", default_value = "5m", requires = "wait", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    output: Output,
}

/// Its fields are those of `-o json`.
#[derive(Serialize)]
struct StatusReport {
    healthy: bool,
    folder: Report,
    scripts: Scripts,
    workloads: HealthReport,
    drift: Vec<Drift>,
}

#[derive(Default, Serialize, Deserialize)]
struct Scripts {
    errors: Vec<Diagnostic>,
    failing: Vec<Failing>,
    /// Passes that are due or running.
    busy: usize,
}

/// The state of the project as a whole.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Overall {
    Healthy,
    Progressing,
    /// Nothing is under way, but something waits or is being retried.
    Stalled,
    Broken,
}

impl Status {
    pub fn run(self, folders: &Folders) -> Outcome {
        let (mut report, timed_out) = match self.wait {
            true => self.settled(folders)?,
            false => (StatusReport::fetch(&Client::connect(&folders.state)?)?, false),
        };
        report.healthy = report.overall() == Overall::Healthy;
        report.drift = fetch(&Client::connect(&folders.state)?, "drift")?;
        match self.output.is_json() {
            true => print_json(&report),
            false => report.print(),
        }
        match report.healthy {
            true => Ok(()),
            false if timed_out => Err(Failure::new(format!("gave up waiting after {:?}", self.timeout))),
            false => Err(Failure::Exit(1)),
        }
    }

    /// Waits until the state stops changing. Returns the last report, and whether time ran out.
    fn settled(&self, folders: &Folders) -> Result<(StatusReport, bool), ClientError> {
        let (started, mut progress) = (Instant::now(), Progress::start());
        let (mut last, mut since, mut was_idle) = (Overall::Progressing, started, false);
        loop {
            let asked = Instant::now();
            let timed_out = started.elapsed() >= self.timeout;
            match Client::connect(&folders.state).and_then(|client| StatusReport::fetch(&client)) {
                // A deploy script may have started the daemon on the line before.
                Err(ClientError::NotRunning { .. }) if started.elapsed() < PATIENCE * 5 && !timed_out => {
                    progress.show("waiting for the daemon");
                }
                report => {
                    let report = report?;
                    let overall = report.overall();
                    if overall != last {
                        (last, since, was_idle) = (overall, asked, false);
                    }
                    let is_settled = match overall {
                        // Health is fetched after the queue length, so once the queue was empty no pass is still to show.
                        Overall::Healthy => asked - since >= if was_idle { STEADY } else { PATIENCE },
                        Overall::Stalled => asked - since >= PATIENCE,
                        Overall::Broken => true,
                        Overall::Progressing => false,
                    };
                    if is_settled || timed_out {
                        return Ok((report, !is_settled));
                    }
                    was_idle |= report.scripts.busy == 0;
                    report.under_way().take(1).for_each(|remark| progress.show(&format!("waiting for {remark}")));
                }
            }
            // Asking takes at most a third of the daemon's time.
            std::thread::sleep((asked.elapsed() * 2).clamp(STEADY / 2, Duration::from_secs(2)));
        }
    }
}

fn fetch<T: DeserializeOwned>(client: &Client, report: &str) -> Result<T, ClientError> {
    let reply = client.open(crate::cli::client::JSON, &format!("/setpoint/v1/{report}"), &[])?;
    serde_json::from_reader(reply).map_err(|error| ClientError::Connection(error.to_string()))
}

impl StatusReport {
    fn fetch(client: &Client) -> Result<Self, ClientError> {
        // Scripts come first, as one that was just saved may define a kind that the folder uses.
        fetch::<Scripts>(client, "controllers")?;
        let folder = fetch(client, "folder")?;
        let scripts = fetch(client, "controllers")?;
        Ok(Self { healthy: false, folder, scripts, workloads: fetch(client, "health")?, drift: Vec::new() })
    }

    fn under_way(&self) -> impl Iterator<Item = &Remark> {
        self.folder.pending.iter().chain(&self.workloads.progressing)
    }

    fn overall(&self) -> Overall {
        let Self { folder, scripts, workloads, .. } = self;
        let faults = folder.errors.len() + folder.held.len() + scripts.errors.len() + workloads.failed.len();
        match () {
            () if folder.disk_fault.is_some() => Overall::Broken,
            // A file that is half written has errors, and a failed Job may be about to go.
            () if !folder.pending.is_empty() => Overall::Progressing,
            () if faults > 0 => Overall::Broken,
            () if !workloads.progressing.is_empty() => Overall::Progressing,
            () if !folder.waiting.is_empty() || !scripts.failing.is_empty() => Overall::Stalled,
            () => Overall::Healthy,
        }
    }

    fn print(&self) {
        let Self { folder, scripts, workloads, .. } = self;
        let errors: Vec<_> = folder.errors.iter().chain(&scripts.errors).collect();
        errors.iter().take(MOST_DRAWN).for_each(|error| print_line(format_args!("{}\n", error.render())));
        section("More errors", Style::Red, errors.iter().skip(MOST_DRAWN));
        section("Disk", Style::Red, &folder.disk_fault);
        section("Not deleted", Style::Red, &folder.held);
        section("Failed", Style::Red, &workloads.failed);
        section("Failing scripts", Style::Red, &scripts.failing);
        section("Waiting", Style::Yellow, &folder.waiting);
        section("Under way", Style::Yellow, self.under_way());
        section("Warnings", Style::Yellow, &folder.warnings);
        section("Changed through the API", Style::Cyan, &self.drift);
        let (style, overall) = match self.overall() {
            Overall::Healthy => (Style::Green, "applied and healthy"),
            Overall::Progressing => (Style::Yellow, "not settled yet"),
            Overall::Stalled | Overall::Broken => (Style::Red, "needs attention"),
        };
        let (objects, files) = (counted(folder.objects, "object"), counted(folder.files, "file"));
        print_line(format_args!("{objects} in {files}: {}", Painter::stdout().paint(style, overall)));
    }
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
