//! Sends Events in the background, so that no pass waits for one. A repeat raises the count of the first.

use foldhash::HashMap;
use http::Method;
use tokio::sync::mpsc;

use super::connection::Connection;
use super::request::{JSON, MERGE_PATCH, Request, path_of};
use crate::object::{Map, Object, Str};
use crate::store::Reason;

const MOST_WAITING: usize = 1024;
const MOST_REMEMBERED: usize = 4096;

pub struct Recorder(mpsc::Sender<Object>);

impl Recorder {
    /// With the task that does the sending.
    pub fn new(connection: Connection) -> (Self, impl Future<Output = ()> + Send + 'static) {
        let (sender, receiver) = mpsc::channel(MOST_WAITING);
        (Self(sender), send_all(connection, receiver))
    }

    pub fn record(&self, event: Map) {
        let about = &event["involvedObject"];
        let line = format!(
            "{}/{} {}: {}",
            about["kind"].str(),
            about["name"].str(),
            event["reason"].str(),
            event["message"].str()
        );
        if event["type"] == "Warning" {
            tracing::warn!("{line}");
        } else {
            tracing::debug!("{line}");
        }
        drop(self.0.try_send(Object(event)));
    }
}

async fn send_all(connection: Connection, mut events: mpsc::Receiver<Object>) {
    let (mut counts, mut has_complained) = (HashMap::<Str, i64>::default(), false);
    while let Some(event) = events.recv().await {
        if counts.len() >= MOST_REMEMBERED {
            counts.clear();
        }
        let count = counts.entry(event.metadata()["name"].text()).or_default();
        *count += 1;
        let path = |name| path_of("v1", "events", event.namespace(), name);
        let create = Request::with_body(Method::POST, path(""), JSON, &event);
        let changes = map! { "count": (*count).max(2), "lastTimestamp": &event["lastTimestamp"] };
        let repeat = Request::with_body(Method::PATCH, path(event.name()), MERGE_PATCH, &changes);
        // An earlier leader may have made it, and the server may have let it expire.
        let (first, second) = if *count == 1 { (create, repeat) } else { (repeat, create) };
        let outcome = match connection.exchange(&first).await {
            Err(failure) if matches!(failure.refusal.reason, Reason::AlreadyExists | Reason::NotFound) => {
                connection.exchange(&second).await
            }
            outcome => outcome,
        };
        if let Err(failure) = outcome
            && failure.refusal.reason == Reason::Forbidden
            && failure.refusal.causes.is_empty()
            && !std::mem::replace(&mut has_complained, true)
        {
            tracing::warn!("can't record Events: {}", failure.refusal);
        }
    }
}
