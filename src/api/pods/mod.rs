//! A Pod's streams: its log, commands run beside it, and connections to its ports.

pub mod channel;
mod exec;
mod port_forward;
mod upgrade;

use std::future::ready;
use std::sync::Arc;

use futures_util::StreamExt;
use jiff::SignedDuration;

use super::reply::{self, Reply};
use super::request::Request;
use super::status::{invalid_option, of_access};
use super::{Api, Target, bad_request};
use crate::handlers::{LogRequest, PodHandler};
use crate::object::Object;
use crate::store::Refusal;

impl Api {
    fn reach(&self, target: &Target) -> Result<(Object, Arc<dyn PodHandler>), Refusal> {
        let pod = self.find(target)?;
        let nothing_runs = || bad_request("no process stands behind this Pod; only `--runtime local` runs them");
        Ok((pod, self.pods.clone().ok_or_else(nothing_runs)?))
    }

    pub(super) async fn log(&self, target: &Target, request: &Request) -> Result<Reply, Refusal> {
        let (pod, access) = self.reach(target)?;
        let since = match (request.parsed::<u32>("sinceSeconds")?, request.parsed("sinceTime")?) {
            (Some(_), Some(_)) => return Err(invalid_option("sinceSeconds", "can't be given with sinceTime")),
            (Some(seconds), None) => Some(self.store.now() - SignedDuration::from_secs(seconds.into())),
            (None, time) => time,
        };
        let wanted = LogRequest {
            container: container(&pod, request)?,
            follow: request.flag("follow"),
            previous: request.flag("previous"),
            timestamps: request.flag("timestamps"),
            since,
            tail_lines: request.parsed("tailLines")?,
            is_interactive: false,
        };
        let room = request.parsed("limitBytes")?.unwrap_or(usize::MAX);
        let log = access.logs(pod, wanted).await.map_err(of_access)?.filter_map(|piece| ready(piece.ok()));
        let pieces = futures_util::stream::unfold((log, room), async |(mut log, room)| {
            let mut piece = if room > 0 { log.next().await? } else { return None };
            piece.truncate(room);
            let room = room - piece.len();
            Some((piece, (log, room)))
        });
        Ok(reply::streamed(reply::TEXT, pieces))
    }
}

/// The container that the request names, or the Pod's only one.
fn container(pod: &Object, request: &Request) -> Result<String, Refusal> {
    let lists = ["containers", "initContainers", "ephemeralContainers"].map(|list| pod["spec"][list].items());
    let names: Vec<&str> = lists.into_iter().flatten().map(|container| container["name"].str()).collect();
    let problem = match request.parameter("container") {
        "" if lists[0].len() == 1 => return Ok(names[0].to_owned()),
        name if names.contains(&name) => return Ok(name.to_owned()),
        "" => "has several containers".to_owned(),
        name => format!("has no container {name:?}"),
    };
    Err(bad_request(format!("Pod {:?} {problem}; choose one of: {}", pod.name(), names.join(", "))))
}
