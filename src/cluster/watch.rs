//! Follows one kind in one scope: a list, then a watch from its version, and a list again when that has expired.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use tokio::time::{Instant, sleep, timeout};

use super::cache::{Cache, adopt};
use super::connection::{Backoff, Connection, Failure, refusal};
use super::decode;
use super::request::{self, Request};
use crate::kinds::Kind;
use crate::object::{Map, Object, Str, Value};
use crate::store::{Reason, Refusal, Store};

const PAGE_SIZE: &str = "500";
/// The server sends a bookmark every minute, so a longer silence means a dead connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(75);
/// A kind is served a moment after its definition is stored.
const TIME_TO_APPEAR: Duration = Duration::from_secs(5);
const PAUSE_WHEN_REFUSED: Duration = Duration::from_secs(3);

/// All objects in the scope, and the version that they are as of.
pub async fn list(connection: &Connection, kind: &Kind, scope: &str) -> Result<(Vec<Object>, u64), Refusal> {
    let (mut objects, mut token) = (Vec::new(), Str::default());
    loop {
        let request = Request::get(request::path(kind, scope, "")).query("limit", PAGE_SIZE).query("continue", &token);
        let mut page = match connection.read(&request).await {
            // An older cluster lacks some of the built-in kinds, and so has no objects of them.
            Err(refusal) if refusal.reason == Reason::NotFound && !kind.is_custom && !kind.is_computed => Map::new(),
            outcome => outcome?,
        };
        let items = std::mem::take(page.entry("items").list_mut());
        objects.extend(items.into_iter().filter_map(into_map).map(|item| adopt(kind, item)));
        token = page["metadata"]["continue"].text();
        if token.is_empty() {
            return Ok((objects, Object(page).version()));
        }
    }
}

fn into_map(value: Value) -> Option<Map> {
    if let Value::Map(map) = value { Some(map) } else { None }
}

pub async fn follow(connection: Connection, store: Store, cache: Arc<Cache>, scope: Str) {
    let (started, mut backoff, mut restarts) = (Instant::now(), Backoff::default(), cache.restarts());
    while let Ok(kind) = request::served_version(&store, cache.kind) {
        let refusal = match list(&connection, &kind, &scope).await {
            Ok((objects, version)) => {
                cache.replace(&store, &scope, objects, version);
                cache.report(&scope, Ok(()));
                let watch = Watch {
                    connection: &connection,
                    store: &store,
                    cache: &cache,
                    kind: &kind,
                    scope: &scope,
                    version,
                };
                tokio::select! { refusal = watch.run() => refusal, _ = restarts.changed() => continue }
            }
            Err(refusal) => refusal,
        };
        match refusal.reason {
            Reason::NotFound if !kind.is_custom => return,
            Reason::NotFound if started.elapsed() < TIME_TO_APPEAR => backoff.pause(None).await,
            Reason::Forbidden | Reason::Unauthorized | Reason::NotFound | Reason::MethodNotAllowed => {
                if refusal.reason == Reason::NotFound {
                    cache.replace(&store, &scope, Vec::new(), 0);
                }
                if cache.report(&scope, Err(refusal.clone())) && refusal.reason != Reason::NotFound {
                    tracing::warn!("can't watch {}: {refusal}", kind.plural);
                }
                sleep(PAUSE_WHEN_REFUSED).await;
            }
            _ => {
                // What has been listed once stays readable while the server is away.
                if cache.readiness().is_none() {
                    cache.report(&scope, Err(refusal));
                }
                backoff.pause(None).await;
            }
        }
    }
    cache.abandon(&store, &scope);
}

struct Watch<'a> {
    connection: &'a Connection,
    store: &'a Store,
    cache: &'a Cache,
    kind: &'a Kind,
    scope: &'a Str,
    version: u64,
}

impl Watch<'_> {
    /// Returns why it can't go on without a new list.
    async fn run(mut self) -> Refusal {
        let mut backoff = Backoff::default();
        loop {
            if self.store.kinds().by_id(self.kind.id).is_some_and(|now| now.api_version != *self.kind.stored_as()) {
                return Refusal::new(Reason::Expired, "the kind is now kept in another version");
            }
            let before = self.version;
            let retry_after = match self.stream().await {
                Ok(()) => None,
                // A server that is behind the version answers with a timeout, and may never catch up.
                Err(failure) if failure.is_passing() && failure.refusal.reason != Reason::Timeout => {
                    failure.retry_after
                }
                Err(failure) => return failure.refusal,
            };
            if self.version > before {
                backoff = Backoff::default();
            }
            backoff.pause(retry_after).await;
        }
    }

    async fn stream(&mut self) -> Result<(), Failure> {
        let request = Request::get(request::path(self.kind, self.scope, ""))
            .query("watch", "true")
            .query("allowWatchBookmarks", "true")
            .query("resourceVersion", &self.version.to_string())
            .query("timeoutSeconds", &fastrand::u32(300..600).to_string());
        let mut body = self.connection.begin(&request).await?.into_body();
        let mut unfinished = Vec::new();
        while let Ok(Some(Ok(frame))) = timeout(LONGEST_SILENCE, body.frame()).await {
            for piece in frame.data_ref().into_iter().flat_map(|data| data.split_inclusive(|byte| *byte == b'\n')) {
                unfinished.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    self.take(&std::mem::take(&mut unfinished))?;
                }
            }
        }
        Ok(())
    }

    fn take(&mut self, line: &[u8]) -> Result<(), Refusal> {
        let garbled = |why: String| Refusal::new(Reason::InternalError, format!("a watch event can't be read: {why}"));
        let mut event = decode::event(line).map_err(|error| garbled(error.to_string()))?;
        let body = event.remove("object").and_then(into_map).ok_or_else(|| garbled("it has no object".into()))?;
        match event["type"].str() {
            "ERROR" => return Err(refusal(body["code"].int().try_into().unwrap_or(500), &body.into())),
            "BOOKMARK" => self.version = Object(body).version(),
            sort => {
                let object = adopt(self.kind, body);
                self.version = object.version();
                self.cache.put_event(self.store, self.scope, &object, sort == "DELETED");
            }
        }
        Ok(())
    }
}
