//! Opens the state with loopback addresses that are its own: not those of the project that it was copied from, and not
//! those of another daemon that is running.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use super::{Runtime, Settings, StartError};
use crate::api::forget_credentials;
use crate::node::running_pods;
use crate::script::STATE_FOLDER_NOTE;
use crate::store::disk::{self, Snapshot};
use crate::store::{Environment, Network, Store};

/// There are about 500 ranges.
const MOST_TRIES: usize = 2000;
/// A daemon that has been killed may give up its state folder a moment before its range.
const WAITS: usize = 30;
const PAUSE: Duration = Duration::from_millis(10);

/// Tells other daemons that a range is in use, until it is dropped. An abstract socket's name is seen exactly as far as
/// loopback addresses are, and goes with its process.
pub struct Claim(#[expect(dead_code, reason = "it only has to stay open")] Option<UnixDatagram>);

impl Claim {
    /// `None` if another daemon has the range.
    fn of(network: Network, settings: &Settings) -> Option<Self> {
        if settings.runtime != Runtime::Local {
            return Some(Self(None));
        }
        let name = SocketAddr::from_abstract_name(format!("setpoint/{}", network.pods));
        match name.and_then(|name| UnixDatagram::bind_addr(&name)) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => None,
            socket => Some(Self(socket.ok())),
        }
    }

    fn once_free(network: Network, settings: &Settings) -> Option<Self> {
        (0..WAITS).find_map(|_| {
            Self::of(network, settings).or_else(|| {
                std::thread::sleep(PAUSE);
                None
            })
        })
    }
}

pub fn open_store(settings: &Settings) -> Result<(Store, Option<Claim>), StartError> {
    let mut claim = None;
    let store = Store::open(&settings.state, Environment::default(), |state| choose(state, settings, &mut claim));
    let store = store.map_err(StartError::new)?;
    let here = fs::canonicalize(&settings.state).map_err(StartError::new)?;
    store.set_note(STATE_FOLDER_NOTE.0, STATE_FOLDER_NOTE.1, here.to_str().map(Into::into));
    Ok((store, claim))
}

/// The state folder that this one is a copy of. One that was moved has left none behind, and only that can have
/// running Pods.
fn original_of(state: &Snapshot, folder: &Path) -> Option<PathBuf> {
    let last = fs::canonicalize(state.note(STATE_FOLDER_NOTE.0, STATE_FOLDER_NOTE.1)?.str()).ok()?;
    let inode = |folder: &Path| rustix::fs::stat(folder).map(|about| (about.st_dev, about.st_ino)).ok();
    (inode(&last) != inode(folder) && disk::is_state_folder(&last) && running_pods(folder) == 0).then_some(last)
}

/// The range to move to, if the state needs one.
fn choose(state: &Snapshot, settings: &Settings, claim: &mut Option<Claim>) -> Option<Network> {
    let present = state.network();
    if let Some(original) = original_of(state, &settings.state) {
        tracing::info!("this state is a copy of {}, and gets addresses and a token of its own", original.display());
        forget_credentials(&settings.state);
    } else if let Some(present) = present {
        *claim = Claim::once_free(present, settings);
        // Pods that have outlived their daemon can't be given other addresses.
        if claim.is_some() || running_pods(&settings.state) > 0 {
            return None;
        }
        tracing::warn!("another daemon is using this project's addresses, so its Services get new ones");
    }
    let mut random = fastrand::Rng::new();
    let mut others = (0..MOST_TRIES).map(|_| Network::random(&mut random)).filter(|other| Some(*other) != present);
    others.find(|other| {
        *claim = Claim::of(*other, settings);
        claim.is_some()
    })
}
