//! `setpoint run`.

mod companions;
mod detach;

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use http::Uri;

use self::companions::Companions;
use super::output::clean;
use super::{Failure, Folders, Outcome};
use crate::daemon::{self, Choice, Runtime, Settings, cluster};
use crate::folder::logical_path;
use crate::kinds::names;
use crate::node::DoorSettings;
use crate::object::Str;
use crate::script::Sources;

/// A pass on a cluster mostly waits for the API server.
const WORKERS_ON_A_CLUSTER: usize = 16;

const EXAMPLES: &str = "\
Examples:
  setpoint run                      Run ./manifests on this machine until Ctrl-C
  setpoint run -d                   The same in the background, until `setpoint down`
  setpoint run api                  Of the Apps, only this one and those that it comes after
  setpoint run --until 'npm test'   Run that once all is healthy, stop, and exit with its code
  setpoint run --runtime simulated  Pods become Ready on paper, and no process starts
  setpoint run --keep-pods          Pods outlive the daemon, and the next one adopts them
  setpoint run --cluster            Run ./controllers against the cluster in $KUBECONFIG";

/// Run the project
#[derive(Args)]
#[command(after_help = EXAMPLES, mut_group("ClusterScope", |group| group.requires("cluster")))]
pub struct Run {
    /// Only these Apps or Stacks, with the Apps that they come after
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Go into the background, with the log in the state folder
    #[arg(short, long, conflicts_with_all = ["until", "logs"])]
    detach: bool,
    /// Once all is healthy, run this through `sh`, stop everything, and exit with its code
    #[arg(long, value_name = "COMMAND", conflicts_with = "keep_pods")]
    until: Option<String>,
    /// Print the programs' output, also in a pipe [default: on a terminal]
    #[arg(long, overrides_with = "no_logs")]
    logs: bool,
    /// Don't, even on a terminal
    #[arg(long)]
    no_logs: bool,
    /// The API's address, or with --cluster that of /healthz and /metrics [default: a free loopback port, kept for next time]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The front door's address for HTTP, such as 0.0.0.0:80 [default: a free loopback port, kept for next time]
    #[arg(long, value_name = "ADDR")]
    pub(super) ingress: Option<SocketAddr>,
    /// Its address for HTTPS [default: port 443 beside port 80, and otherwise a free one]
    #[arg(long, value_name = "ADDR")]
    pub(super) ingress_tls: Option<SocketAddr>,
    /// Add a line of JSON to this file for each request at the front door
    #[arg(long, value_name = "FILE")]
    pub(super) access_log: Option<PathBuf>,
    /// Where scripts take webhooks [default: a free loopback port, kept for next time]
    #[arg(long, value_name = "ADDR")]
    requests: Option<SocketAddr>,
    /// What runs the Pods
    #[arg(long, value_enum, default_value_t)]
    runtime: Runtime,
    /// Controllers and rules to leave off; `scheduler` and `admission-policies` can be among them
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    disable: Vec<String>,
    /// Leave the Pods running when the daemon stops
    #[arg(long)]
    keep_pods: bool,
    /// How many threads run controllers [default: one per core, or 16 with --cluster]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// Also log each write, with its writer
    #[arg(short, long)]
    verbose: bool,
    /// Run only controllers, against the cluster of $KUBECONFIG or of the Pod that this is in
    #[arg(long, help_heading = "On a cluster", conflicts_with_all = ["runtime", "keep_pods", "requests", "names", "detach", "until", "logs", "ingress", "ingress_tls", "access_log"])]
    cluster: bool,
    /// The Lease by which replicas choose their leader, in the kubeconfig's namespace
    #[arg(long, help_heading = "On a cluster", value_name = "NAME", requires = "cluster")]
    #[arg(default_value = "setpoint", value_parser = dns_label)]
    lease: String,
    /// Where to serve the rules, as admission webhooks [default: a free loopback port]
    #[arg(long, help_heading = "On a cluster", value_name = "ADDR", requires = "cluster")]
    webhook_listen: Option<SocketAddr>,
    /// How the API server reaches that address, unless both are on loopback
    #[arg(long, help_heading = "On a cluster", value_name = "URL", requires = "webhook_listen", value_parser = https_url)]
    webhook_url: Option<Uri>,
    /// The Service through which it does so instead, in a bundle
    #[arg(long, help_heading = "On a cluster", value_name = "NAME", requires = "webhook_listen")]
    #[arg(conflicts_with = "webhook_url", value_parser = dns_label)]
    webhook_service: Option<String>,
    #[command(flatten)]
    scope: ClusterScope,
}

#[derive(Args)]
#[command(next_help_heading = "On a cluster")]
pub struct ClusterScope {
    /// Built-in controllers to run too; `all` stands in for kube-controller-manager and kube-scheduler
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    pub enable: Vec<String>,
    /// The namespaces to work in [default: all]
    #[arg(long, value_name = "NAMESPACE,…", value_delimiter = ',', value_parser = dns_label)]
    pub watch: Vec<String>,
}

pub fn dns_label(text: &str) -> Result<String, &'static str> {
    names::dns_label(text).map(|()| text.into())
}

fn https_url(text: &str) -> Result<Uri, &'static str> {
    let is_plain = |url: &Uri| url.scheme_str() == Some("https") && url.host().is_some() && url.query().is_none();
    text.parse().ok().filter(is_plain).ok_or("give a URL such as https://192.0.2.7:8443")
}

/// The absolute paths of the manifests, the controllers and the state. A daemon that is started below its project moves
/// there, so that it runs and names files as any other does.
fn enter_project(folders: &Folders) -> std::io::Result<[PathBuf; 3]> {
    let project = folders.found_in.as_deref().unwrap_or(Path::new(""));
    if folders.found_in.is_some() {
        eprintln!("running the project in {}", clean(&logical_path(project).to_string_lossy()));
        std::env::set_current_dir(project)?;
    }
    let absolute = |path: &Path| std::path::absolute(path.strip_prefix(project).unwrap_or(path));
    Ok([absolute(&folders.manifests)?, absolute(&folders.controllers)?, absolute(&folders.state)?])
}

impl Run {
    pub fn run(self, folders: &Folders) -> Outcome {
        if self.detach && !detach::is_detached()? {
            return detach::start(&folders.state);
        }
        let access_log = self.access_log.as_deref().map(std::path::absolute).transpose()?;
        if self.runtime != Runtime::Local && (self.ingress.or(self.ingress_tls).is_some() || access_log.is_some()) {
            return Err(Failure::Usage("there is a front door only with --runtime local".into()));
        }
        let door = DoorSettings { plain: self.ingress, secure: self.ingress_tls, access_log };
        let [manifests, controllers, state] = enter_project(folders)?;
        let is_watched =
            std::io::stdout().is_terminal() && self.runtime == Runtime::Local && !self.no_logs && !self.cluster;
        let (has_follower, paths) = (self.logs || is_watched, [&manifests, &controllers, &state].map(PathBuf::clone));
        let mut companions = Companions::new(paths, has_follower, self.until);
        let (listen, workers) = (self.listen, self.workers.map(NonZeroUsize::get));
        let choice = Choice { enabled: self.cluster.then_some(self.scope.enable), disabled: self.disable };
        // The daemon tells of a folder that can't be read, and runs all the same.
        let sources = Sources::read(&controllers).unwrap_or_default();
        choice.check(&sources).map_err(Failure::Usage)?;
        daemon::log::start(self.verbose, self.detach.then(|| state.join(detach::LOG)));
        choice.remarks(&sources).iter().for_each(|remark| tracing::warn!("{remark}"));
        drop(sources);
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        if self.cluster {
            // A second thread would be woken for each reply, and find nothing left to do.
            builder.worker_threads(1);
        }
        let runtime = builder.thread_name("io").enable_all().build()?;
        let outcome = if self.cluster {
            let namespaces = BTreeSet::from_iter(self.scope.watch).into_iter().map(Str::from).collect();
            let (lease, workers) = (self.lease, workers.unwrap_or(WORKERS_ON_A_CLUSTER));
            let route = self.webhook_service.map_or(cluster::Route::Url(self.webhook_url), cluster::Route::Service);
            let webhooks = cluster::WebhookSettings { listen: self.webhook_listen, route };
            let settings =
                cluster::Settings { controllers, state, listen, choice, namespaces, lease, workers, webhooks };
            runtime.block_on(cluster::run(settings))
        } else {
            let workers = workers.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));
            let Self { runtime: pods, keep_pods, requests, names, .. } = self;
            let settings = Settings {
                manifests,
                controllers,
                state,
                listen,
                requests,
                door,
                runtime: pods,
                choice,
                keep_pods,
                names,
                has_follower,
                workers,
            };
            runtime.block_on(daemon::run(settings, |done| companions.start(done)))
        };
        runtime.shutdown_background();
        daemon::log::flush();
        outcome?;
        companions.finish()
    }
}
