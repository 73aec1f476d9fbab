//! Watches: a stream of JSON events, one a line, written in batches.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::read::PIECE;
use super::reply::{self, Reply};
use super::request::Request;
use super::status::{Status, invalid_option};
use super::view::{Form, View};
use super::{Api, Target};
use crate::kinds::Kind;
use crate::object::{Map, Object, Str, json};
use crate::store::{Reason, Refusal, Watch};

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);
const LONGEST_TIMEOUT: u64 = 365 * 86_400;
const REMEMBERED_ENCODINGS: usize = 512;
const LARGEST_REMEMBERED: usize = 16 << 10;
/// With fewer watchers than this, few events are sent twice.
const CROWD: usize = 8;

/// The JSON of recent events, so that many watchers of one change encode it once.
pub struct Encodings {
    slots: Vec<Mutex<Option<Encoding>>>,
    /// Each watcher holds a clone.
    watchers: Arc<()>,
}

struct Encoding {
    version: u64,
    event: &'static str,
    kind: Arc<Kind>,
    line: Bytes,
}

impl Default for Encodings {
    fn default() -> Self {
        Self { slots: (0..REMEMBERED_ENCODINGS).map(|_| Mutex::new(None)).collect(), watchers: Arc::default() }
    }
}

impl Encodings {
    fn write(&self, out: &mut Vec<u8>, kind: &Arc<Kind>, event: &'static str, stored: Object) {
        if Arc::strong_count(&self.watchers) <= CROWD {
            return write_event(out, event, &kind.present(stored));
        }
        let version = stored.version();
        let mut slot = self.slots[version as usize % REMEMBERED_ENCODINGS].lock();
        let is_same =
            |known: &&Encoding| known.version == version && known.event == event && Arc::ptr_eq(&known.kind, kind);
        if let Some(known) = slot.as_ref().filter(is_same) {
            return out.extend_from_slice(&known.line);
        }
        let start = out.len();
        write_event(out, event, &kind.present(stored));
        if out.len() - start <= LARGEST_REMEMBERED {
            *slot = Some(Encoding { version, event, kind: kind.clone(), line: Bytes::copy_from_slice(&out[start..]) });
        }
    }
}

struct Watcher {
    api: Arc<Api>,
    view: View,
    watch: Watch,
    pending: VecDeque<(&'static str, Object)>,
    /// The version to announce once the initial events are out, if the client asked for that.
    initial_end: Option<u64>,
    wants_bookmarks: bool,
    has_columns: bool,
    next_bookmark: Instant,
    deadline: Instant,
    has_ended: bool,
    _presence: Arc<()>,
}

impl Api {
    pub(super) fn watch(self: Arc<Self>, target: Target, request: &Request) -> Result<Reply, Refusal> {
        if target.kind.is_computed {
            return Err(Refusal::new(Reason::MethodNotAllowed, "metrics can be listed, but not watched"));
        }
        let (view, query) = (View::asked(&target.kind, request)?, target.query(request)?);
        let wants_initial = request.all("sendInitialEvents").next().map(|_| request.flag("sendInitialEvents"));
        if request.parameter("resourceVersionMatch") != wants_initial.map_or("", |_| "NotOlderThan") {
            let detail = "must be NotOlderThan with sendInitialEvents, and unset without";
            return Err(invalid_option("resourceVersionMatch", detail));
        }
        let seconds = request.parsed::<u64>("timeoutSeconds")?.filter(|seconds| (1..LONGEST_TIMEOUT).contains(seconds));
        let (objects, version, watch) = match (self.known_version(request)?, wants_initial) {
            (_, Some(true)) | (None, None) => self.store.list_and_watch(query),
            (version, _) => {
                let version = version.unwrap_or(self.store.version());
                match self.store.watch(query, version) {
                    Ok(watch) => (Vec::new(), version, watch),
                    // Clients look for this inside the stream.
                    Err(expired) => {
                        let status = json::to_string(&Status::refused(&expired));
                        return Ok(reply::whole(reply::JSON, format!("{{\"type\":\"ERROR\",\"object\":{status}}}\n")));
                    }
                }
            }
        };
        let watcher = Watcher {
            view,
            watch,
            pending: objects.into_iter().map(|object| ("ADDED", object)).collect(),
            initial_end: (wants_initial == Some(true)).then_some(version),
            wants_bookmarks: request.flag("allowWatchBookmarks"),
            has_columns: false,
            next_bookmark: Instant::now() + BOOKMARK_INTERVAL,
            deadline: Instant::now() + Duration::from_secs(seconds.unwrap_or(LONGEST_TIMEOUT)),
            has_ended: false,
            _presence: self.encodings.watchers.clone(),
            api: self,
        };
        let pieces = stream::unfold(watcher, async |mut watcher| Some((watcher.next_piece().await?, watcher)));
        Ok(reply::streamed(reply::JSON, pieces))
    }
}

impl Watcher {
    async fn next_piece(&mut self) -> Option<Bytes> {
        let mut piece = Vec::new();
        loop {
            self.write_pending(&mut piece);
            if !piece.is_empty() {
                return Some(piece.into());
            }
            if self.has_ended {
                return None;
            }
            match timeout_at(self.next_bookmark.min(self.deadline), self.watch.next()).await {
                Ok(Ok(events)) => self.pending = events.into(),
                Ok(Err(_)) => return None,
                Err(_) => {}
            }
            let now = Instant::now();
            if now >= self.next_bookmark.min(self.deadline) {
                self.next_bookmark = now + BOOKMARK_INTERVAL;
                self.has_ended = now >= self.deadline || !self.follow_definition();
                if self.wants_bookmarks
                    && self.pending.is_empty()
                    && let Some(version) = self.watch.bookmark()
                {
                    self.write_bookmark(&mut piece, version, Map::new());
                }
            } else if self.view.kind.is_custom {
                self.follow_definition();
            }
        }
    }

    /// Takes up a changed definition of the kind. False if it is no longer served.
    fn follow_definition(&mut self) -> bool {
        let current = self.api.store.kinds().by_plural(&self.view.kind.api_version, &self.view.kind.plural);
        current.map(|kind| self.view.kind = kind).is_some()
    }

    fn write_pending(&mut self, piece: &mut Vec<u8>) {
        while piece.len() < PIECE
            && let Some((event, object)) = self.pending.pop_front()
        {
            if self.view.form == Form::Whole {
                self.api.encodings.write(piece, &self.view.kind, event, object);
                continue;
            }
            let mut shown = self.view.one(object, self.api.store.now());
            if std::mem::replace(&mut self.has_columns, true) {
                shown.remove("columnDefinitions");
            }
            write_event(piece, event, &shown);
        }
        if let Some(version) = self.initial_end.take_if(|_| self.pending.is_empty()) {
            self.write_bookmark(piece, version, map! { "annotations": { "k8s.io/initial-events-end": "true" } });
        }
    }

    fn write_bookmark(&self, piece: &mut Vec<u8>, version: u64, mut metadata: Map) {
        metadata.set("resourceVersion", Str::unique(&version.to_string()));
        write_event(piece, "BOOKMARK", &self.view.marker(metadata));
    }
}

fn write_event(out: &mut Vec<u8>, event: &str, object: &Map) {
    for part in ["{\"type\":\"", event, "\",\"object\":"] {
        out.extend_from_slice(part.as_bytes());
    }
    json::write_map(out, object);
    out.extend_from_slice(b"}\n");
}
