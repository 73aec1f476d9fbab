//! Keeps one kind's objects in the store moving forwards only.
//!
//! News of an object comes by two roads: its watch, which is in order but late, and the replies to requests. The
//! resourceVersion decides which is newer. A reply that says "gone" has none, so the uid is remembered instead.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::kinds::Kind;
use crate::object::{KindId, Map, Object, ObjectKey, Str, Uid, Value, share};
use crate::store::{Author, Query, Refusal, Store};

/// No watch lags by this much without being started afresh.
const MOURNING: Duration = Duration::from_secs(3600);

pub struct Cache {
    pub kind: KindId,
    order: Mutex<Order>,
    /// For each scope, how its last list went.
    lists: watch::Sender<HashMap<Str, Option<Result<(), Refusal>>>>,
    restarts: watch::Sender<()>,
}

#[derive(Default)]
struct Order {
    /// For each scope, the version up to which its watch has told everything.
    seen: HashMap<Str, u64>,
    /// Objects known to be gone, of which the watch may still speak.
    buried: HashMap<Uid, Instant>,
    /// The writes that are under way, whose news may come by the watch first.
    awaited: HashMap<ObjectKey, Author>,
}

/// An object from the server, in the form that the store keeps.
pub fn adopt(kind: &Kind, mut body: Map) -> Object {
    body.set("kind", &kind.name);
    body.set("apiVersion", &kind.api_version);
    // Only an apply needs to know what it owns, and the rest of the record is often larger than the object.
    let applied = body["metadata"]["managedFields"].items().iter().filter(|entry| entry["operation"] == "Apply");
    let applied: Vec<Value> = applied.cloned().collect();
    body.child("metadata").set_or_remove("managedFields", Some(applied).filter(|applied| !applied.is_empty()));
    if !kind.is_custom {
        drop_nulls(&mut body);
    }
    let mut object = kind.to_stored(Object(body));
    share(&mut object);
    object
}

fn drop_nulls(map: &mut Map) {
    fn holds_null(value: &Value) -> bool {
        value.items().iter().any(holds_null) || value.entries().iter().any(|(_, it)| it.is_null() || holds_null(it))
    }
    map.retain(|_, value| !value.is_null());
    let affected: Vec<Str> = map.iter().filter(|(_, value)| holds_null(value)).map(|(key, _)| key.clone()).collect();
    for key in &affected {
        map.update(key, drop_nulls);
        map.update_each(key, drop_nulls);
    }
}

impl Cache {
    pub fn new(kind: KindId, scopes: &[Str]) -> Self {
        let seen = scopes.iter().map(|scope| (scope.clone(), 0)).collect();
        let lists = watch::Sender::new(scopes.iter().map(|scope| (scope.clone(), None)).collect());
        Self { kind, order: Mutex::new(Order { seen, ..Order::default() }), lists, restarts: watch::Sender::new(()) }
    }

    pub fn restart_watches(&self) {
        self.restarts.send_replace(());
    }

    pub fn restarts(&self) -> watch::Receiver<()> {
        self.restarts.subscribe()
    }

    /// Whether reads tell the truth; `None` until that is known.
    pub fn readiness(&self) -> Option<Result<(), Refusal>> {
        self.lists.borrow().values().cloned().collect()
    }

    pub async fn settled(&self) -> Result<(), Refusal> {
        _ = self.lists.subscribe().wait_for(|lists| lists.values().all(Option::is_some)).await;
        self.readiness().unwrap_or(Ok(()))
    }

    /// Returns whether this is news.
    pub fn report(&self, scope: &Str, outcome: Result<(), Refusal>) -> bool {
        self.lists.send_if_modified(|lists| lists.insert(scope.clone(), Some(outcome.clone())) != Some(Some(outcome)))
    }

    /// For when the kind itself has gone.
    pub fn abandon(&self, store: &Store, scope: &Str) {
        self.replace(store, scope, Vec::new(), u64::MAX);
        self.lists.send_modify(|lists| _ = lists.remove(scope));
    }

    pub fn is_abandoned(&self) -> bool {
        self.lists.borrow().is_empty()
    }

    fn put(order: &Order, store: &Store, key: &ObjectKey, object: &Object, author: &Author) {
        let is_newer = match store.get(key) {
            // The kind is being switched to another version, and news of the old one may still come.
            Some(held) if held["apiVersion"] != object["apiVersion"] => {
                store.kinds().by_id(key.kind).is_some_and(|kind| object["apiVersion"] == kind.api_version.as_str())
            }
            held => held.is_none_or(|held| held.version() < object.version()),
        };
        if is_newer && !order.buried.contains_key(object.uid()) {
            store.mirror(key, Some(object.clone()), author);
        }
    }

    /// Until this is called with `None`, what the watch tells of the object is put down to `author`.
    pub fn expect(&self, key: &ObjectKey, author: Option<Author>) {
        let awaited = &mut self.order.lock().awaited;
        match author {
            Some(author) => awaited.insert(key.clone(), author),
            None => awaited.remove(key),
        };
    }

    pub fn put_reply(&self, store: &Store, key: &ObjectKey, object: &Object, author: &Author) {
        let order = self.order.lock();
        // If the watch is past this version, it has told of it, and perhaps of the object's end too.
        if order.seen.get("").or(order.seen.get(&key.namespace)).is_some_and(|seen| *seen < object.version()) {
            Self::put(&order, store, key, object, author);
        }
    }

    /// Shows a change whose reply has no object, until the watch brings the real one.
    pub fn assume(&self, store: &Store, before: &Object, after: &Object, author: &Author) {
        let (_order, key) = (self.order.lock(), before.key(self.kind));
        if store.get(&key).is_some_and(|held| held.version() == before.version()) {
            store.mirror(&key, Some(after.clone()), author);
        }
    }

    pub fn bury(&self, store: &Store, key: &ObjectKey, uid: &str, author: &Author) {
        let mut order = self.order.lock();
        if order.buried.len() == order.buried.capacity() {
            order.buried.retain(|_, since| since.elapsed() < MOURNING);
        }
        order.buried.insert(Str::unique(uid), Instant::now());
        if store.get(key).is_some_and(|held| held.uid() == uid) {
            store.mirror(key, None, author);
        }
    }

    pub fn put_event(&self, store: &Store, scope: &Str, object: &Object, is_deleted: bool) {
        let (mut order, key) = (self.order.lock(), object.key(self.kind));
        order.seen.insert(scope.clone(), object.version());
        let author = &order.awaited.get(&key).cloned().unwrap_or_else(Author::someone_else);
        if !is_deleted {
            return Self::put(&order, store, &key, object, author);
        }
        order.buried.remove(object.uid());
        if store.get(&key).is_some_and(|held| held.uid() == object.uid() || held.version() < object.version()) {
            store.mirror(&key, None, author);
        }
    }

    /// Takes in a whole list, which is as of `version`.
    pub fn replace(&self, store: &Store, scope: &Str, objects: Vec<Object>, version: u64) {
        let mut order = self.order.lock();
        // A cluster restored from a backup counts from an earlier number.
        let went_back = order.seen.insert(scope.clone(), version).is_some_and(|seen| version < seen);
        let listed: HashSet<(&str, &str)> = objects.iter().map(|object| (object.namespace(), object.name())).collect();
        let all = Query { namespace: Some(scope.clone()).filter(|scope| !scope.is_empty()), ..Query::all(self.kind) };
        let (held, author) = (store.list(&all), &Author::someone_else());
        // What is new goes in first, so that no controller sees a moment with too few.
        for object in &objects {
            match went_back {
                true => store.mirror(&object.key(self.kind), Some(object.clone()), author),
                false => Self::put(&order, store, &object.key(self.kind), object, author),
            }
        }
        for object in held.iter().filter(|object| !listed.contains(&(object.namespace(), object.name()))) {
            if went_back || object.version() <= version {
                store.mirror(&object.key(self.kind), None, author);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::store::{Reason, Write, Writer, Written};

    struct Unreachable;

    impl Writer for Unreachable {
        fn write(&self, _: &Store, _: Write) -> Result<Written, Refusal> {
            Err(Refusal::new(Reason::ServiceUnavailable, "no server"))
        }
        fn record(&self, _: &Store, _: Map) -> Result<(), Refusal> {
            Ok(())
        }
    }

    /// One Pod's life on the server is versions 1 to 3 and then its deletion. Whatever mix of late events, lists and
    /// replies brings the news, the store never goes back, and has at least what the last reply said.
    #[test]
    fn an_object_never_goes_back_whichever_way_the_news_comes() {
        const GONE: u64 = 4;
        let (key, scope) = (ObjectKey::new(KindId::POD, "default", "a"), Str::default());
        let at = |version: u64| {
            Object(
                map! { "metadata": { "namespace": "default", "name": "a", "uid": "u", "resourceVersion": version.to_string() } },
            )
        };
        for seed in 0..2000 {
            let (store, cache) = (Store::over(Arc::new(Unreachable)), Cache::new(KindId::POD, &[Str::default()]));
            let (mut random, mut watched, mut known) = (fastrand::Rng::with_seed(seed), 0, 0);
            while watched < GONE {
                let news = match random.u8(0..4) {
                    0 => {
                        watched += 1;
                        cache.put_event(&store, &scope, &at(watched), watched == GONE);
                        watched
                    }
                    1 => {
                        watched = random.u64(watched.max(1)..=GONE);
                        cache.replace(
                            &store,
                            &scope,
                            (watched < GONE).then(|| at(watched)).into_iter().collect(),
                            watched,
                        );
                        watched
                    }
                    _ => {
                        let version = random.u64(1..=GONE);
                        match version {
                            GONE => cache.bury(&store, &key, "u", &Author::someone_else()),
                            _ => cache.put_reply(&store, &key, &at(version), &Author::someone_else()),
                        }
                        version
                    }
                };
                known = news.max(known);
                assert_eq!(store.get(&key).map_or(GONE, |held| held.version()), known, "seed {seed}");
            }
            cache.put_reply(&store, &key, &at(3), &Author::someone_else());
            assert_eq!(store.get(&key), None, "seed {seed}");
        }
    }
}
