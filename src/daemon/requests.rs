//! Takes webhooks for scripts, in plain HTTP. It listens only once `--requests`, a user's script, or an object of a
//! built-in one asks for that.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use http::{Method, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::StartError;
use crate::api::reply::{self, Reply};
use crate::api::{listener, reachable};
use crate::object::{Map, Str};
use crate::script::Script;
use crate::script::requests::{ADDRESS_NOTE, Answer, LARGEST_BODY, Request};
use crate::store::Store;

/// Further connections wait in the system's queue.
const MOST_CONNECTIONS: usize = 64;
const LONGEST_CONNECTION: Duration = Duration::from_secs(10);
const LARGEST_HEAD: usize = 32 << 10;
/// One object takes this many requests at once, and then one each `INTERVAL`.
const BURST: u32 = 100;
const INTERVAL: Duration = Duration::from_millis(100);

pub struct Requests {
    store: Store,
    runtime: Handle,
    asked: Option<SocketAddr>,
    /// Those that take requests.
    scripts: Mutex<Vec<Arc<Script>>>,
    serving: Mutex<Option<JoinHandle<()>>>,
    /// The task that waits for such an object.
    waiting: Mutex<Option<JoinHandle<()>>>,
    /// By an object's uid, when all of its burst will be free again.
    rested_at: Mutex<HashMap<Str, Instant>>,
}

impl Requests {
    /// An address that is asked for is bound at once, so that a bad one stops the start.
    pub fn new(store: &Store, asked: Option<SocketAddr>) -> Result<Arc<Self>, StartError> {
        let (scripts, serving, waiting, rested_at) = Default::default();
        let requests = Arc::new(Self {
            store: store.clone(),
            runtime: Handle::current(),
            asked,
            scripts,
            serving,
            waiting,
            rested_at,
        });
        if let Some(address) = asked {
            let failed =
                |error| StartError::new(format!("cannot listen on {address}: {error}; choose another with --requests"));
            requests.listen().map_err(failed)?;
        }
        Ok(requests)
    }

    pub fn set_scripts(self: &Arc<Self>, mut scripts: Vec<Arc<Script>>) {
        scripts.retain(|script| script.controls.requests.is_some());
        let is_wanted = scripts.iter().any(|script| !script.is_built_in());
        *self.scripts.lock() = scripts.clone();
        if is_wanted {
            return self.listen_or_complain();
        }
        let kinds: Vec<_> = scripts.iter().filter_map(|script| script.controls.kind).collect();
        let (own, feed) = (self.clone(), self.store.feed(&kinds));
        let waiting = self.runtime.spawn(async move {
            let controls = || scripts.iter().filter_map(|script| script.controls.requests.as_ref());
            while !feed.drain().iter().any(|change| controls().any(|it| !it.secret_of(change.object()).is_empty())) {
                feed.ready().await;
            }
            own.listen_or_complain();
        });
        self.waiting.lock().replace(waiting).iter().for_each(JoinHandle::abort);
    }

    pub fn stop(&self) {
        [&self.waiting, &self.serving].iter().for_each(|task| task.lock().iter().for_each(JoinHandle::abort));
    }

    fn listen_or_complain(self: &Arc<Self>) {
        if let Err(error) = self.listen() {
            tracing::error!("cannot listen for scripts' requests: {error}");
        }
    }

    fn listen(self: &Arc<Self>) -> std::io::Result<()> {
        let (mut serving, _entered) = (self.serving.lock(), self.runtime.enter());
        if serving.is_some() {
            return Ok(());
        }
        let (table, key) = ADDRESS_NOTE;
        let last = self.store.note(table, key).and_then(|it| it.str().parse::<SocketAddr>().ok());
        let listener = TcpListener::from_std(listener::bind(self.asked, last.map(|last| last.port()))?)?;
        let address = listener.local_addr()?;
        if let Some(last) = last.filter(|last| self.asked.is_none() && last.port() != address.port()) {
            tracing::warn!("port {} is taken, so requests have a new address; choose one with --requests", last.port());
        }
        self.store.set_note(table, key, Some(reachable(address).to_string().into()));
        tracing::info!("taking scripts' requests at http://{address}");
        *serving = Some(tokio::spawn(self.clone().accept(listener)));
        Ok(())
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => {
                    let Ok((stream, _)) = accepted else {
                        // Usually out of descriptors: trying again at once would only spin.
                        sleep(Duration::from_secs(1)).await;
                        continue;
                    };
                    let own = self.clone();
                    let service = service_fn(move |request| own.clone().answer(request));
                    let connection = http1::Builder::new().keep_alive(false).max_buf_size(LARGEST_HEAD).serve_connection(TokioIo::new(stream), service);
                    connections.spawn(timeout(LONGEST_CONNECTION, connection));
                }
                Some(_) = connections.join_next() => {}
            }
        }
    }

    async fn answer(self: Arc<Self>, request: http::Request<Incoming>) -> Result<Reply, Infallible> {
        let (status, text) =
            self.take(request).await.map_or_else(|refusal| refusal, |name| (StatusCode::ACCEPTED, name));
        let mut reply = reply::with_code(status, reply::whole(reply::TEXT, text + "\n"));
        reply.headers_mut().insert("x-content-type-options", http::HeaderValue::from_static("nosniff"));
        Ok(reply)
    }

    /// Gives the request's name once it is on disk.
    async fn take(self: Arc<Self>, request: http::Request<Incoming>) -> Result<String, Answer> {
        let (head, body) = request.into_parts();
        if head.method != Method::POST {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "only POST is taken here".into()));
        }
        let too_large =
            || (StatusCode::PAYLOAD_TOO_LARGE, format!("a body may have at most {} MiB", LARGEST_BODY >> 20));
        if body.size_hint().lower() > LARGEST_BODY as u64 {
            return Err(too_large());
        }
        let body = Limited::new(body, LARGEST_BODY).collect().await.map_err(|error| {
            if error.is::<LengthLimitError>() { too_large() } else { (StatusCode::BAD_REQUEST, error.to_string()) }
        })?;
        let own = self.clone();
        let unavailable = |message| (StatusCode::SERVICE_UNAVAILABLE, message);
        // Rules may run on this write, and they may take their time.
        let name = spawn_blocking(move || own.keep(&head, &body.to_bytes()))
            .await
            .map_err(|it| unavailable(it.to_string()))??;
        self.store.durable().await.map(|()| name).map_err(|refusal| unavailable(refusal.message))
    }

    fn keep(&self, head: &http::request::Parts, body: &[u8]) -> Result<String, Answer> {
        let scripts = self.scripts.lock().clone();
        let Some((controls, object)) = scripts.iter().find_map(|script| script.addressee(&self.store, head.uri.path()))
        else {
            return Err((
                StatusCode::NOT_FOUND,
                "nothing takes requests here; a path is /PATH/NAME or /PATH/NAMESPACE/NAME".into(),
            ));
        };
        let joined = |name| {
            let values = head.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            values.collect::<Vec<_>>().join(", ")
        };
        let headers: Map = head.headers.keys().map(|name| (name.as_str(), joined(name))).collect();
        let request = Request { headers, query: head.uri.query().unwrap_or_default(), body };
        // Only then is it counted, so that a stranger can't use up the allowance.
        controls.authenticate(&self.store, &object, &request)?;
        self.count(object.uid())?;
        controls.keep(&self.store, &object, &request)
    }

    fn count(&self, uid: &str) -> Result<(), Answer> {
        let (mut all, now) = (self.rested_at.lock(), Instant::now());
        all.retain(|_, rested_at| *rested_at > now);
        let rested_at = all.entry(uid.into()).or_insert(now);
        if *rested_at >= now + INTERVAL * BURST {
            return Err((
                StatusCode::TOO_MANY_REQUESTS,
                format!("after {BURST} at once, one request is taken every {INTERVAL:?}"),
            ));
        }
        *rested_at += INTERVAL;
        Ok(())
    }
}
