//! `setpoint status`: is the folder applied, and is what it asks for healthy?

mod crashes;
mod report;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use clap::Args;
use jiff::Timestamp;

use self::crashes::CrashPrinter;
use self::report::{Overall, StatusReport, fetch};
use crate::cli::client::{Client, ClientError, Resource};
use crate::cli::objects::{parse_duration, take_back};
use crate::cli::output::{Output, Progress, print_json};
use crate::cli::{Failure, Folders, Outcome};
use crate::object::time;

const EXAMPLES: &str = "\
Exits with 0 if the folder is applied and healthy, and with 1 if not. With --wait, a CronJob whose last run failed is named,
but doesn't count.

Examples:
  setpoint status                      What is wrong or under way, if anything
  git pull && setpoint status --wait   Deploy, and fail if it doesn't work out
  setpoint status --wait --rollback    The same, and take back what has failed";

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
    /// Stop waiting as soon as a program has crashed three times in a row
    #[arg(long, requires = "wait")]
    fail_fast: bool,
    /// As --fail-fast, and then return each workload whose new revision has failed to its last good one
    #[arg(long, requires = "wait")]
    rollback: bool,
    #[command(flatten)]
    output: Output,
}

impl Status {
    pub fn run(self, folders: &Folders) -> Outcome {
        let (mut report, timed_out) = match self.wait {
            true => self.settled(folders, true)?,
            false => (StatusReport::fetch(&Client::connect(&folders.state)?)?, false),
        };
        let is_deployed = report.overall() == Overall::Healthy;
        report.healthy = is_deployed && report.workloads.scheduled.is_empty();
        let client = Client::connect(&folders.state)?;
        report.drift = fetch(&client, "drift")?;
        // A daemon of the first release has no rules.
        report.offenders = fetch(&client, "offenders").unwrap_or_default();
        match self.output.is_json() {
            true => print_json(&report),
            false => report.print(),
        }
        if self.rollback && !is_deployed {
            self.roll_back(folders, report, timed_out)?;
            return Err(Failure::Exit(1));
        }
        match report.healthy || is_deployed && self.wait {
            true => Ok(()),
            false if timed_out => Err(Failure::new(format!("gave up waiting after {:?}", self.timeout))),
            false => Err(Failure::Exit(1)),
        }
    }

    /// One failure ends a wait, and others may show only afterwards.
    fn roll_back(&self, folders: &Folders, mut report: StatusReport, mut timed_out: bool) -> Outcome {
        let mut done = HashSet::new();
        let mut has_changed = false;
        while take_back(&Client::connect(&folders.state)?, &report.failing(timed_out), &mut done)? {
            has_changed = true;
            (report, timed_out) = self.settled(folders, false)?;
        }
        eprintln!(
            "{}",
            match (has_changed, report.overall()) {
                (false, _) => "nothing was rolled back",
                (true, Overall::Healthy) => "the deploy has been taken back, and all is healthy",
                (true, _) => "the deploy has been taken back, but not all is healthy; see `setpoint status`",
            }
        );
        Ok(())
    }

    /// Waits until the state stops changing. Returns the last report, and whether time ran out.
    fn settled(&self, folders: &Folders, mut fetches: bool) -> Result<(StatusReport, bool), ClientError> {
        let (started, mut progress) = (Instant::now(), Progress::start());
        let (mut last, mut since, mut was_idle) = (Overall::Progressing, started, false);
        let mut crashes = CrashPrinter::new(self.output.is_json());
        loop {
            let asked = Instant::now();
            let timed_out = started.elapsed() >= self.timeout;
            match Client::connect(&folders.state).and_then(|client| Ok((StatusReport::fetch(&client)?, client))) {
                // A deploy script may have started the daemon on the line before.
                Err(ClientError::NotRunning { .. }) if started.elapsed() < PATIENCE * 5 && !timed_out => {
                    progress.show("waiting for the daemon");
                }
                report => {
                    let (report, client) = report?;
                    if std::mem::take(&mut fetches) && fetch_sources(&client)? {
                        continue;
                    }
                    crashes.print_new(&client, report.crashes(), &mut progress);
                    let overall = match report.overall() {
                        Overall::CrashLoop if !self.fail_fast && !self.rollback => Overall::Progressing,
                        // A failure elsewhere says nothing of a rollout that is yet to fail.
                        Overall::Broken if self.rollback && report.is_rolling_out() => Overall::Progressing,
                        overall => overall,
                    };
                    if overall != last {
                        (last, since, was_idle) = (overall, asked, false);
                    }
                    let is_settled = match overall {
                        // Health is fetched after the queue length, so once the queue was empty no pass is still to show.
                        // That pass may be the one that replaces a crashing Pod.
                        Overall::Healthy | Overall::CrashLoop => {
                            asked - since >= if was_idle { STEADY } else { PATIENCE }
                        }
                        Overall::Stalled => asked - since >= PATIENCE,
                        // A pass that is still to come may end a refusal that the folder has just cured.
                        Overall::Broken => was_idle || asked - since >= PATIENCE,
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

/// Has each Repository fetched now, and says whether there are any. Until that is done, each counts as in progress.
fn fetch_sources(client: &Client) -> Result<bool, ClientError> {
    let mut resource = Resource::known("setpoint.local/v1", "Repository");
    resource.plural = "repositories".into();
    let now = value!({ "spec": { "fetchAt": time::format_micro(Timestamp::now()) } });
    let fetch =
        |all: Vec<_>| all.iter().try_fold(false, |_, it| client.patch(&resource.path_of(it), &now).map(|_| true));
    client
        .list(&resource, None, &[])
        .and_then(fetch)
        .or_else(|error| if error.is_not_found() { Ok(false) } else { Err(error) })
}
