//! The Kubernetes HTTP API over the store. Depends on `store`, `kinds` and `object`; Pods' streams and other parts'
//! reports reach it through `handlers`.

mod caller;
mod credentials;
mod descriptions;
mod discovery;
pub mod listener;
mod open_api;
mod pods;
mod protobuf;
mod read;
pub mod reply;
mod request;
mod reviews;
mod route;
mod server;
mod spdy;
mod status;
mod view;
mod watch;
mod write;

use std::sync::Arc;

use http::Method;
use hyper::body::Incoming;
use tokio::sync::Semaphore;

pub use credentials::{Credentials, forget_credentials, random_token, reachable, same_secret};
pub use pods::channel;
pub use route::root;
pub use server::Server;

use self::caller::Caller;
use self::reply::Reply;
use self::request::Request;
use self::route::{Address, Route};
use crate::handlers::{self, Endpoint, PodHandler};
use crate::kinds::Kind;
use crate::object::KindId;
use crate::store::{Reason, Refusal, Store, Subresource};

/// Further writes wait, so that costly ones can't take every thread that the daemon has for blocking work.
const MOST_WRITES_AT_ONCE: usize = 32;

struct Api {
    store: Store,
    token: String,
    pods: Option<Arc<dyn PodHandler>>,
    endpoints: Vec<Endpoint>,
    encodings: watch::Encodings,
    /// One permit for each write that is being worked on.
    turns: Arc<Semaphore>,
}

/// An address whose kind is known.
struct Target {
    kind: Arc<Kind>,
    /// `None` for all namespaces, and for a kind that has none.
    namespace: Option<String>,
    name: Option<String>,
}

impl Api {
    async fn answer(self: Arc<Self>, request: http::Request<Incoming>) -> Reply {
        let request = Request::new(request);
        let route = Route::parse(request.path());
        if route == Route::Health {
            return reply::whole(reply::TEXT, "ok");
        }
        let caller = match self.authenticate(&request) {
            Ok(caller) => caller,
            Err(refusal) => return status::failure(&refusal, self.store.kinds()),
        };
        let only_reads = request.method == Method::GET;
        let outcome = self.clone().dispatch(route, &caller, request).await;
        // Even a refusal tells of the store's contents, so it waits too.
        match (outcome, self.store.durable().await) {
            (Ok(reply), Ok(())) => reply,
            // People must be able to see what is going on while the disk is full.
            (Ok(reply), Err(fault)) if only_reads => reply::with_warnings(reply, [fault.message]),
            (Err(refusal), _) | (_, Err(refusal)) => status::failure(&refusal, self.store.kinds()),
        }
    }

    async fn dispatch(self: Arc<Self>, route: Route, caller: &Caller, mut request: Request) -> Result<Reply, Refusal> {
        if let Route::Objects(address) = &route
            && let Some(review) = reviews::at(address)
        {
            let caller = caller.clone();
            return self.with_body(request, move |api, request| api.review(review, &caller, request)).await;
        }
        caller.authorize(&route, &request.method)?;
        if request.method != Method::GET {
            request.user = caller.describe();
        }
        let kinds = self.store.kinds();
        let document = match route {
            Route::Objects(address) => return self.objects(address, request).await,
            Route::Other => return self.endpoint(request).await,
            _ if request.method != Method::GET => return Err(request.wrong_method()),
            // Clients need this route to exist. Finding it empty, they go by v3 and their own types.
            Route::OpenApiV2 => return Ok(reply::whole("application/octet-stream", "")),
            Route::Health => None,
            Route::Version => Some(discovery::version()),
            Route::CoreVersions => Some(discovery::core_versions(request.header("host"))),
            Route::Groups => Some(discovery::groups(kinds)),
            Route::Group(group) => discovery::group(kinds, &group),
            Route::Resources { api_version } => discovery::resources(kinds, &api_version),
            Route::OpenApiIndex => Some(open_api::index(kinds)),
            Route::OpenApi { api_version } => {
                blocking(move || open_api::document(self.store.kinds(), &api_version)).await?
            }
        };
        document.map(|document| reply::json(&document)).ok_or_else(no_such_route)
    }

    async fn objects(self: Arc<Self>, address: Address, request: Request) -> Result<Reply, Refusal> {
        let Address { api_version, namespace, plural, name, subresource, watch } = address;
        if (api_version.as_str(), plural.as_str(), &request.method) == ("v1", "bindings", &Method::POST) {
            let target = Target { kind: self.store.kind(KindId::POD)?, namespace, name };
            return self.with_body(request, |api, request| api.bind(target, request)).await;
        }
        let kind = self.store.kinds().by_plural(&api_version, &plural).ok_or_else(no_such_route)?;
        let spans_namespaces = name.is_none() && request.method == Method::GET;
        if kind.namespaced != namespace.is_some() && !(kind.namespaced && spans_namespaces) {
            return Err(no_such_route());
        }
        let subresource = subresource.unwrap_or_default();
        if !subresource.is_empty() && !discovery::subresources(&kind).any(|offered| offered.name == subresource) {
            return Err(no_such_route());
        }
        let deprecation = kind.deprecation.clone();
        let target = Target { kind, namespace, name };
        let (method, is_one) = (request.method.clone(), target.name.is_some());
        // An approval is a condition in a signing request's status.
        let part = if subresource == "approval" { Some(Subresource::Status) } else { Subresource::named(&subresource) };
        let reply = match (part, method) {
            (Some(Subresource::None), Method::GET) if watch || request.flag("watch") => self.watch(target, &request),
            (Some(part), Method::GET) if is_one => self.get(&target, part, &request),
            (Some(_), Method::GET) => self.list(target, &request),
            (Some(part), _) => self.with_body(request, move |api, request| api.change(target, part, request)).await,
            (None, method) => match (subresource.as_str(), method) {
                ("binding", Method::POST) => self.with_body(request, |api, request| api.bind(target, request)).await,
                ("eviction", Method::POST) => self.with_body(request, |api, request| api.evict(target, request)).await,
                ("token", Method::POST) => {
                    self.with_body(request, move |api, request| api.issue_token(&target, request)).await
                }
                ("log", Method::GET) => self.log(&target, &request).await,
                ("exec", Method::GET | Method::POST) => self.exec(&target, request).await,
                ("attach", Method::GET | Method::POST) => self.attach(&target, request).await,
                ("portforward", Method::GET | Method::POST) => self.port_forward(&target, request),
                _ => Err(request.wrong_method()),
            },
        };
        Ok(reply::with_warnings(reply?, deprecation))
    }

    fn change(&self, target: Target, part: Subresource, request: &Request) -> Result<Reply, Refusal> {
        match (request.method.clone(), target.name.is_some(), part) {
            (Method::POST, false, _) => self.create(target, request),
            (Method::PUT, true, _) => self.replace(target, part, request),
            (Method::PATCH, true, _) => self.patch(target, part, request),
            (Method::DELETE, true, Subresource::None) => self.delete(target, request),
            (Method::DELETE, false, Subresource::None) => self.delete_all(target, request),
            _ => Err(request.wrong_method()),
        }
    }

    /// Receives the body, and leaves the rest to another thread: decoding, validation and CEL can take seconds.
    async fn with_body(
        self: Arc<Self>,
        mut request: Request,
        answer: impl FnOnce(&Self, &Request) -> Result<Reply, Refusal> + Send + 'static,
    ) -> Result<Reply, Refusal> {
        request.receive().await?;
        let turn = self.turns.clone().acquire_owned().await;
        let work = move || {
            let _turn = turn;
            answer(&self, &request)
        };
        blocking(work).await?
    }

    async fn endpoint(self: Arc<Self>, request: Request) -> Result<Reply, Refusal> {
        let is_post = request.method == Method::POST;
        let here = |endpoint: &Endpoint| endpoint.path == request.path();
        let found = self.endpoints.iter().position(|endpoint| here(endpoint) && endpoint.writes == is_post);
        let Some(place) = found.filter(|_| is_post || request.method == Method::GET) else {
            return Err(if self.endpoints.iter().any(here) { request.wrong_method() } else { no_such_route() });
        };
        let parameters = request.parameters().collect();
        match blocking(move || (self.endpoints[place].answer)(&parameters)).await?.map_err(status::of_access)? {
            handlers::Reply::Json(value) => Ok(reply::json(&value)),
            handlers::Reply::Text(text) => Ok(reply::whole(reply::TEXT, text)),
            handlers::Reply::Output(bytes) => Ok(reply::whole(reply::TEXT, bytes)),
        }
    }
}

/// Runs work that may take long off the threads that serve connections.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Refusal::new(Reason::InternalError, error.to_string()))
}

fn no_such_route() -> Refusal {
    Refusal::new(Reason::NotFound, "the server could not find the requested resource")
}

fn bad_request(message: impl Into<String>) -> Refusal {
    Refusal::new(Reason::BadRequest, message)
}
