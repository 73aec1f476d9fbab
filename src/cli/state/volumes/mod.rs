//! `setpoint volumes`: the data of claims, and removing what no claim has any longer.

mod data;

use std::time::Duration;

use clap::{Args, Subcommand};

use self::data::Volume;
use crate::cli::client::Client;
use crate::cli::objects::Waiter;
use crate::cli::output::{Output, Table, clean, print_json, print_line};
use crate::cli::{Failure, Folders, Outcome};
use crate::object::KindId;
use crate::store::disk::{self, DiskError};
use crate::store::{Environment, Query, Store};

const EXAMPLES: &str = "\
Examples:
  setpoint volumes                      Each volume with its claim, size and folder
  setpoint volumes delete pvc-5d1e…     Remove one released volume and its data, for good
  setpoint volumes delete --released    Remove all of them";

/// A released volume goes at once, unless a claim has just taken it.
const PATIENCE: Duration = Duration::from_secs(30);

/// List the data of claims, and remove what is released
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Volumes {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
enum Action {
    /// Show each volume, with or without a daemon; this is the default
    #[command(alias = "ls")]
    List(Output),
    /// Remove released volumes and their data, for good
    #[command(aliases = ["rm", "remove"])]
    Delete(Delete),
}

#[derive(Args)]
struct Delete {
    /// The volumes, as `setpoint volumes` names them
    #[arg(value_name = "NAME", required_unless_present = "released")]
    names: Vec<String>,
    /// Every released volume in the state folder, also those that are kept for a pruned claim
    #[arg(long, conflicts_with = "names")]
    released: bool,
    #[command(flatten)]
    output: Output,
}

impl Volumes {
    pub fn run(self, folders: &Folders) -> Outcome {
        match self.action {
            None => list(folders, self.output.is_json()),
            Some(Action::List(output)) => list(folders, output.is_json() || self.output.is_json()),
            Some(Action::Delete(delete)) => delete.run(folders, self.output.is_json()),
        }
    }
}

fn from_daemon(client: &Client, folders: &Folders) -> Result<Vec<Volume>, Failure> {
    data::volumes(folders, |kind| Ok(client.list(&client.resource(kind.name())?, None, &[])?))
}

fn list(folders: &Folders, as_json: bool) -> Outcome {
    let mut volumes = match disk::is_state_folder(&folders.state).then(|| disk::read_state(&folders.state)) {
        Some(Err(DiskError::InUse(_))) => from_daemon(&Client::connect(&folders.state)?, folders)?,
        state => {
            let store = Store::from_snapshot(state.transpose()?.unwrap_or_default(), Environment::default());
            data::volumes(folders, |kind| Ok(store.list(&Query::all(kind))))?
        }
    };
    volumes.iter_mut().for_each(Volume::measure);
    if as_json {
        print_json(&volumes);
    } else if volumes.is_empty() {
        eprintln!("there are no volumes; a PersistentVolumeClaim gets one when a Pod first uses it");
    } else {
        let mut table = Table::new(["Name", "Claim", "Status", "Size", "Path"]);
        for volume in &volumes {
            let status = format!("{}{}", volume.status, if volume.is_kept { " (kept for its claim)" } else { "" });
            let path = volume.path.as_deref().unwrap_or("<none>");
            table.row([&volume.name, volume.claim.as_deref().unwrap_or("<none>"), &status, &size(volume), path]);
        }
        table.print();
    }
    Ok(())
}

fn size(volume: &Volume) -> String {
    let Some(bytes) = volume.bytes else { return "<unknown>".into() };
    let (unit, suffix) =
        [(1u64 << 30, "Gi"), (1 << 20, "Mi")].into_iter().find(|(unit, _)| bytes >= *unit).unwrap_or((1 << 10, "Ki"));
    format!("{:.1}{suffix}{}", bytes as f64 / unit as f64, if volume.is_size_partial { "+" } else { "" })
}

impl Delete {
    fn run(self, folders: &Folders, as_json: bool) -> Outcome {
        let client = Client::connect(&folders.state)?;
        let mut volumes = from_daemon(&client, folders)?;
        for name in &self.names {
            let volume = volumes.iter().find(|volume| volume.name == *name);
            let obstacle =
                volume.map_or(Some("there is none of that name; see `setpoint volumes`".into()), Volume::why_it_stays);
            if let Some(why) = obstacle {
                return Err(Failure::new(format!("cannot delete the volume {name:?}: {why}")));
            }
        }
        volumes
            .retain(|volume| volume.why_it_stays().is_none() && (self.released || self.names.contains(&volume.name)));
        if volumes.is_empty() {
            eprintln!("no volume is released");
        }
        for mut volume in volumes {
            volume.measure();
            // The object goes first, so that no claim is bound to a folder that is being emptied.
            if let Some(object) = &volume.object {
                let resource = client.resource(KindId::PERSISTENT_VOLUME.name())?;
                let unchanged =
                    value!({ "uid": object.uid(), "resourceVersion": &object.metadata()["resourceVersion"] });
                client.delete(&resource.path_of(object), &value!({ "preconditions": unchanged }))?;
                Waiter::new(&client, Some(PATIENCE)).until_gone(&resource, object)?;
            }
            volume.remove_data()?;
            match as_json || self.output.is_json() {
                true => print_json(&volume),
                false => print_line(format_args!("deleted {} ({})", clean(&volume.name), size(&volume))),
            }
        }
        Ok(())
    }
}
