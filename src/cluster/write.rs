//! Sends a write, finds out what became of it even if the reply is lost, and shows the result in the store.

use std::time::Duration;

use http::Method;
use tokio::time::Instant;

use super::connection::{Backoff, Reply};
use super::request::{self, JSON, MERGE_PATCH, Request};
use super::{Cluster, cache};
use crate::object::patch::{self, Patch};
use crate::object::{KindId, Map, Object};
use crate::store::{
    Author, DeleteOptions, Op, Outcome, Reason, Refusal, Store, Subresource, UnknownFields, Write, Written,
};

/// Long enough for an API server to start again.
const PATIENCE: Duration = Duration::from_secs(120);
/// An internal error is mostly a broken webhook, which waiting doesn't mend.
const TRIES_AFTER_INTERNAL_ERROR: u32 = 3;

struct Undelivered {
    refusal: Refusal,
    /// Whether some attempt may have been carried out.
    is_doubtful: bool,
}

impl Cluster {
    pub(super) async fn send(&self, store: &Store, mut write: Write) -> Result<Written, Refusal> {
        // This subresource takes no patch.
        if let (Subresource::Finalize, Op::Patch(Patch::Merge(changes))) = (write.subresource, &write.op) {
            let base = self.refresh(store, &write.key, &Author::someone_else()).await?;
            let gone = || Refusal::new(Reason::NotFound, format!("there is no {}", write.key));
            write.op = Op::Replace(patch::merge(&base.ok_or_else(gone)?.0, changes));
        }
        let prefix = match &write.op {
            Op::Create(body) if body["metadata"]["name"].is_empty() && write.key.name.is_empty() => {
                body["metadata"]["generateName"].as_text().cloned()
            }
            _ => None,
        };
        loop {
            if let Op::Create(body) = &mut write.op {
                // With a name of the host's own choosing, a create can be repeated without making a twin.
                if let Some(prefix) = &prefix {
                    write.key.name = store.generate_name(prefix);
                } else if write.key.name.is_empty() {
                    write.key.name = body["metadata"]["name"].text();
                }
                body.set_at(&["metadata", "name"], &write.key.name);
            }
            let (held, cache) = (store.get(&write.key), self.cache_of(write.key.kind));
            cache.iter().for_each(|cache| cache.expect(&write.key, Some(Author::of(&write))));
            let delivered = match self.deliver(&write).await {
                Ok(reply) => Ok(self.take_reply(store, &write, held.clone(), reply).await),
                Err(undelivered) => Err(undelivered),
            };
            cache.iter().for_each(|cache| cache.expect(&write.key, None));
            let Undelivered { refusal, is_doubtful } = match delivered {
                Ok(outcome) => return outcome,
                Err(undelivered) => undelivered,
            };
            if prefix.is_some() && refusal.reason == Reason::AlreadyExists && !is_doubtful {
                continue;
            }
            // These refusals mean that the cache is behind, and the pass that follows should not be.
            let is_behind = matches!(refusal.reason, Reason::Conflict | Reason::AlreadyExists | Reason::NotFound);
            let author = if is_doubtful { Author::of(&write) } else { Author::someone_else() };
            let found = if is_behind || is_doubtful {
                self.refresh(store, &write.key, &author).await.ok().flatten()
            } else {
                None
            };
            return match (found, &write.op) {
                (Some(object), Op::Create(_)) if is_doubtful && held.is_none() => {
                    Ok(Written::new(write.kind.present(object), Outcome::Created, Vec::new()))
                }
                _ => Err(refusal.about(&write.key)),
            };
        }
    }

    async fn deliver(&self, write: &Write) -> Result<Reply, Undelivered> {
        let (request, deadline) = (request_for(write), Instant::now() + PATIENCE);
        let (mut backoff, mut is_doubtful, mut internal_errors) = (Backoff::default(), false, 0);
        loop {
            if !self.term.allows_writes().await {
                let refusal = Refusal::new(Reason::ServiceUnavailable, "this process is not the leader");
                return Err(Undelivered { refusal, is_doubtful: false });
            }
            let failure = match self.connection.exchange(&request).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            is_doubtful |= failure.is_doubtful();
            internal_errors += u32::from(failure.refusal.reason == Reason::InternalError);
            let is_worth_repeating = match (&write.op, failure.refusal.reason) {
                (Op::Patch(Patch::Json(_)), _) if is_doubtful => false,
                (Op::Evict(_), Reason::TooManyRequests) => failure.refusal.causes.is_empty(),
                (_, Reason::InternalError) => internal_errors < TRIES_AFTER_INTERNAL_ERROR,
                _ => failure.is_passing(),
            };
            if !is_worth_repeating || Instant::now() > deadline {
                return Err(Undelivered { refusal: failure.refusal, is_doubtful });
            }
            backoff.pause(failure.retry_after).await;
        }
    }

    async fn take_reply(
        &self,
        store: &Store,
        write: &Write,
        held: Option<Object>,
        reply: Reply,
    ) -> Result<Written, Refusal> {
        let (key, Reply { is_created, body, warnings }) = (&write.key, reply);
        let is_status = body["kind"] == "Status" && body["apiVersion"] == "v1";
        let last_seen = || held.clone().unwrap_or_else(|| Object(map! { "metadata": { "name": &key.name } }));
        let (object, outcome) = match &write.op {
            _ if write.subresource == Subresource::Scale => {
                _ = self.refresh(store, key, &Author::of(write)).await;
                return Ok(Written::new(Object(body), Outcome::Updated, warnings));
            }
            Op::Bind { node, .. } => {
                let mut bound = last_seen();
                bound.set_at(&["spec", "nodeName"], node);
                if let Some((cache, held)) = self.cache_of(key.kind).zip(held.as_ref()).filter(|_| !write.dry_run) {
                    cache.assume(store, held, &bound, &Author::of(write));
                }
                return Ok(Written::new(bound, Outcome::Updated, warnings));
            }
            Op::Evict(_) => match self.refresh(store, key, &Author::of(write)).await? {
                Some(pod) => (pod, Outcome::Updated),
                None => (last_seen(), Outcome::Removed),
            },
            Op::Delete(_) if is_status => {
                let mut gone = last_seen();
                gone.metadata_mut().set("uid", &body["details"]["uid"]);
                (gone, Outcome::Removed)
            }
            op => {
                let object = cache::adopt(&write.kind, body);
                let is_released = (object.is_terminating() || matches!(op, Op::Delete(_)))
                    && object.finalizers().is_empty()
                    && object.metadata()["deletionGracePeriodSeconds"].int() == 0
                    && !write.kind.holds_deletion(&object);
                let outcome = match held {
                    _ if is_created => Outcome::Created,
                    _ if is_released => Outcome::Removed,
                    Some(held) if held.version() == object.version() && !write.dry_run => Outcome::Unchanged,
                    _ => Outcome::Updated,
                };
                (object, outcome)
            }
        };
        match outcome {
            _ if write.dry_run => {}
            Outcome::Removed => self.learn_of_removal(store, key, object.uid(), &Author::of(write)),
            Outcome::Created if key.kind == KindId::CUSTOM_RESOURCE_DEFINITION => {
                self.await_established(store, write).await
            }
            _ => self.learn(store, key, &object, &Author::of(write)),
        }
        Ok(Written::new(write.kind.present(object), outcome, warnings))
    }

    /// On one machine a kind can be used as soon as it is defined, and scripts may count on that.
    async fn await_established(&self, store: &Store, write: &Write) {
        let mut backoff = Backoff::default();
        for _ in 0..8 {
            match self.refresh(store, &write.key, &Author::of(write)).await {
                Ok(Some(definition)) if !definition.condition_is_true("Established") => backoff.pause(None).await,
                _ => return,
            }
        }
    }
}

fn request_for(write: &Write) -> Request {
    let (kind, key) = (&write.kind, &write.key);
    let below = |subresource: &str| {
        let separator = if subresource.is_empty() { "" } else { "/" };
        format!("{}{separator}{subresource}", request::path(kind, &key.namespace, &key.name))
    };
    let own = || below(write.subresource.name());
    // The cache holds only part of the record of field owners, and a write without it leaves the server's alone.
    let whole = |body: &Map| {
        let mut body = body.clone();
        if write.subresource != Subresource::Scale {
            body.set("apiVersion", &kind.api_version);
            body.set("kind", &kind.name);
        }
        body.child("metadata").set("name", &key.name);
        body.child("metadata").remove("managedFields");
        body
    };
    let request = match &write.op {
        Op::Create(body) => {
            Request::with_body(Method::POST, request::path(kind, &key.namespace, ""), JSON, &whole(body))
        }
        Op::Replace(body) => Request::with_body(Method::PUT, own(), JSON, &whole(body)),
        Op::Patch(Patch::Merge(changes)) => Request::with_body(Method::PATCH, own(), MERGE_PATCH, changes),
        Op::Patch(Patch::Json(steps)) => Request::with_body(Method::PATCH, own(), "application/json-patch+json", steps),
        Op::Patch(Patch::Strategic(changes)) => {
            Request::with_body(Method::PATCH, own(), "application/strategic-merge-patch+json", changes)
        }
        Op::Apply { config, force } => Request::apply(own(), &whole(config)).query("force", &force.to_string()),
        Op::Delete(options) => {
            return Request::with_body(Method::DELETE, own(), JSON, &deletion(options, write.dry_run));
        }
        Op::Evict(options) => {
            let options = deletion(options, write.dry_run);
            let eviction = map! { "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": &key.name }, "deleteOptions": options };
            Request::with_body(Method::POST, below("eviction"), JSON, &eviction)
        }
        Op::Bind { node, uid, annotations } => {
            let metadata = map! { "name": &key.name, "uid": uid.clone(), "annotations": annotations.clone() };
            let binding = map! { "apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": { "kind": "Node", "name": node } };
            Request::with_body(Method::POST, below("binding"), JSON, &binding)
        }
    };
    let validation = match write.unknown_fields {
        UnknownFields::Refuse => "Strict",
        UnknownFields::Warn => "Warn",
        UnknownFields::Ignore => "Ignore",
    };
    let request = request.query("fieldManager", &write.writer).query("fieldValidation", validation);
    if write.dry_run { request.query("dryRun", "All") } else { request }
}

fn deletion(options: &DeleteOptions, dry_run: bool) -> Map {
    map! {
        "gracePeriodSeconds": options.grace_seconds,
        "propagationPolicy": options.propagation.map(|policy| format!("{policy:?}")),
        "preconditions": { "uid": options.uid.clone(), "resourceVersion": options.version.clone() },
        "dryRun": dry_run.then(|| vec!["All"]),
    }
}
