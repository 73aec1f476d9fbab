//! The commands that look at and act on objects, as kubectl's of the same names do.

mod attach;
mod delete;
mod describe;
mod description;
mod exec;
mod get;
pub mod history;
mod json_template;
pub mod lifecycle;
mod logs;
mod pods;
mod rollout;
mod scale;
mod selection;
mod streams;
mod top;
mod wait;
mod waiting;

use clap::Subcommand;

pub use description::{Description, last_seen};
pub use pods::Pods;
pub use rollout::rollback::take_back;
pub use waiting::{Waiter, parse_duration};

use super::client::Client;
use super::{Folders, Outcome};

#[derive(Subcommand)]
pub enum Command {
    Get(get::Get),
    Describe(describe::Describe),
    Logs(logs::Logs),
    Exec(exec::Exec),
    Attach(attach::Attach),
    /// Stop Apps or workloads, until `start`
    #[command(after_help = lifecycle::EXAMPLES)]
    Stop(lifecycle::Names),
    /// Start what was stopped, with what it comes after
    #[command(after_help = lifecycle::EXAMPLES)]
    Start(lifecycle::Names),
    /// Restart Apps or workloads, or run a one-off or scheduled one now
    #[command(after_help = lifecycle::EXAMPLES)]
    Restart(lifecycle::Names),
    Top(top::Top),
    Scale(scale::Scale),
    Rollout(rollout::Rollout),
    Wait(wait::Wait),
    Delete(delete::Delete),
}

impl Command {
    pub fn run(self, folders: &Folders) -> Outcome {
        let client = &Client::connect(&folders.state)?;
        match self {
            Self::Get(command) => command.run(client),
            Self::Describe(command) => command.run(client),
            Self::Logs(command) => command.run(client),
            Self::Exec(command) => command.run(client),
            Self::Attach(command) => command.run(client),
            Self::Stop(names) => names.run(client, lifecycle::Action::Stop),
            Self::Start(names) => names.run(client, lifecycle::Action::Start),
            Self::Restart(names) => names.run(client, lifecycle::Action::Restart),
            Self::Top(command) => command.run(client),
            Self::Scale(command) => command.run(client),
            Self::Rollout(command) => command.run(client),
            Self::Wait(command) => command.run(client),
            Self::Delete(command) => command.run(client),
        }
    }
}
