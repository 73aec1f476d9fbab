//! `setpoint service`.

use std::path::Path;

use clap::{Args, Parser};

use crate::cli::output::print_bytes;
use crate::cli::run::Run;
use crate::cli::{Cli, Command, Failure, Folders, Outcome};
use crate::folder::logical_path;
use crate::linux::sockets::may_bind;

const EXAMPLES: &str = "\
Examples:
  mkdir -p ~/.config/systemd/user && setpoint service > ~/.config/systemd/user/setpoint.service
  systemctl --user enable --now setpoint && loginctl enable-linger

  setpoint service --system -- --ingress 0.0.0.0:80 | sudo tee /etc/systemd/system/setpoint.service
  sudo systemctl enable --now setpoint

Restarting or stopping the unit leaves the Pods running; `setpoint down` stops them too.";

/// Print a systemd unit that runs this project
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Service {
    /// A unit for your own systemd, which is the default
    #[arg(long, conflicts_with = "system")]
    user: bool,
    /// A unit for the system's
    #[arg(long)]
    system: bool,
    /// The account that a system unit runs as [default: yours]
    #[arg(long, value_name = "NAME", requires = "system")]
    run_as: Option<String>,
    /// More flags for `setpoint run`
    #[arg(last = true)]
    flags: Vec<String>,
}

impl Service {
    pub fn run(self, folders: &Folders) -> Outcome {
        let mut words = vec![text(&std::env::current_exe()?)?, "run".into(), "--keep-pods".into()];
        for (flag, folder) in
            [("--manifests", &folders.manifests), ("--controllers", &folders.controllers), ("--state", &folders.state)]
        {
            words.extend([flag.into(), text(&std::path::absolute(logical_path(folder))?)?]);
        }
        words.extend(self.flags.iter().filter(|flag| *flag != "--keep-pods").cloned());
        let first_line =
            |error: clap::Error| error.to_string().lines().next().unwrap_or("").trim_start_matches("error: ").into();
        let parsed = Cli::try_parse_from(&words).map_err(|error| Failure::Usage(first_line(error)))?;
        let privilege = if let Command::Run(run) = &parsed.command { self.privilege_for(run)? } else { "" };
        // In the program's path, `$` has no meaning.
        let expands = |place: usize, word: &str| if place == 0 { word.to_owned() } else { word.replace('$', "$$") };
        let command: Vec<String> = words.iter().enumerate().map(|(place, word)| quote(&expands(place, word))).collect();
        let command = command.join(" ");
        let path =
            quote(&format!("PATH={}", std::env::var("PATH").unwrap_or_else(|_| "/usr/local/bin:/usr/bin:/bin".into())));
        let (after, account, target) = match self.system {
            true => ("After=network.target\n", format!("User={}\n", self.account()?), "multi-user"),
            false => ("", String::new(), "default"),
        };
        let unit = format!(
            "[Unit]
Description=Setpoint
{after}
[Service]
Type=notify
ExecStart={command}
{account}{privilege}# Pods find their commands through it.
Environment={path}
Restart=on-failure
# Pods outlive the daemon, and the next one adopts them. `setpoint down` stops both.
KillMode=process
# Don't add Delegate=yes: a restart then takes the limits off the Pods that run, or fails.
# One Pod's lack of memory doesn't stop the rest.
OOMPolicy=continue
TasksMax=infinity

[Install]
WantedBy={target}.target
"
        );
        print_bytes(unit.as_bytes());
        Ok(())
    }

    /// What the unit needs for the front door's ports.
    fn privilege_for(&self, run: &Run) -> Result<&'static str, Failure> {
        if run.access_log.as_ref().is_some_and(|file| file.is_relative()) {
            return Err(Failure::Usage("a unit needs the access log's absolute path".into()));
        }
        let lowest =
            run.ingress.iter().chain(&run.ingress_tls).map(|address| address.port()).filter(|port| *port > 0).min();
        match lowest.filter(|port| *port < 1024) {
            Some(_) if self.system => Ok("# For the front door's ports.\nAmbientCapabilities=CAP_NET_BIND_SERVICE\n"),
            Some(port) if !may_bind(port) => {
                Err(Failure::Usage(format!("a user's own unit can't have port {port}; add --system")))
            }
            _ => Ok(""),
        }
    }

    fn account(&self) -> Result<String, Failure> {
        let is_name =
            |name: &String| !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "._-@".contains(it));
        match &self.run_as {
            Some(name) if is_name(name) => Ok(name.clone()),
            Some(name) => Err(Failure::Usage(format!("{name:?} is not the name of an account"))),
            None => {
                let own =
                    ["SUDO_USER", "USER"].into_iter().find_map(|variable| std::env::var(variable).ok().filter(is_name));
                Ok(own.unwrap_or_else(|| rustix::process::getuid().as_raw().to_string()))
            }
        }
    }
}

fn text(path: &Path) -> Result<String, Failure> {
    path.to_str()
        .map(String::from)
        .ok_or_else(|| Failure::new(format!("a unit can't name {}, which is not UTF-8", path.display())))
}

/// One word, as systemd reads it.
fn quote(word: &str) -> String {
    if !word.is_empty()
        && word.chars().all(|character| character.is_ascii_alphanumeric() || "/._-=:,".contains(character))
    {
        return word.into();
    }
    let escape = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        '%' => "%%".into(),
        _ if character.is_control() => format!("\\u{:04x}", u32::from(character)),
        _ => character.into(),
    };
    format!("\"{}\"", word.chars().map(escape).collect::<String>())
}
