//! Serves the scripts' rules to a cluster's API server. Every replica does, whether or not it leads.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{Request, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use tokio::net::TcpListener;
use tokio::task::{JoinSet, spawn_blocking};

use super::Settings;
use super::registration::{Registration, WEBHOOKS, kind_id};
use crate::api::reply::{self, Reply};
use crate::api::{Credentials, listener, reachable};
use crate::cluster::{Cluster, Connection, Term};
use crate::daemon::StartError;
use crate::loopback::is_loopback;
use crate::object::patch::Patch;
use crate::object::{KindId, Map, ObjectKey, Value};
use crate::rules::Rules;
use crate::script::{Script, Sources, limits, load};
use crate::store::{DeleteOptions, Op, Reason, Refusal, Store, Write};

const WRITER: &str = "setpoint";
const RELOAD: Duration = Duration::from_secs(1);
/// How many reloads pass between two looks at whether the configurations still hold the authority.
const RELOADS_PER_REPAIR: u32 = 10;
/// A review holds an object twice.
const LARGEST_REVIEW: usize = 8 << 20;

/// How the API server reaches this process.
#[derive(Clone)]
pub enum Route {
    /// Through the Service of this name, by configurations that a bundle has made.
    Service(String),
    /// At this URL, or else on loopback, by configurations that last as long as the process.
    Url(Option<Uri>),
}

#[derive(Clone)]
pub struct WebhookSettings {
    pub listen: Option<SocketAddr>,
    pub route: Route,
}

/// Follows the scripts, and starts a server once one of them has rules.
pub struct Webhooks {
    settings: Settings,
    connection: Connection,
    sources: Option<Sources>,
    /// Those with rules. One that no longer compiles stays as it was.
    scripts: Vec<Arc<Script>>,
    server: Option<Arc<Server>>,
    /// Whether the configurations are as `scripts` need them.
    is_registered: bool,
    last_complaint: String,
    tasks: JoinSet<()>,
}

struct Server {
    cluster: Arc<Cluster>,
    store: Store,
    rules: Rules,
    /// `None` behind a Service.
    url: Option<String>,
    authority: String,
}

impl Webhooks {
    /// Returns once the rules are in force, or else have been found to need a flag or a right.
    pub async fn start(settings: &Settings, connection: &Connection) -> Self {
        let (sources, scripts, server, last_complaint, tasks) = Default::default();
        let (settings, connection) = (settings.clone(), connection.clone());
        let mut own =
            Self { settings, connection, sources, scripts, server, is_registered: false, last_complaint, tasks };
        own.step().await;
        own
    }

    /// Whether a Service may send reviews here.
    pub fn is_ready(&self) -> bool {
        self.server.is_some() || matches!(self.settings.webhooks.route, Route::Url(_))
    }

    /// Never returns. `report` gets `is_ready` after each step.
    pub async fn follow(&mut self, report: impl Fn(bool)) {
        for count in (1..=RELOADS_PER_REPAIR).cycle() {
            report(self.is_ready());
            tokio::time::sleep(RELOAD).await;
            self.is_registered &= count < RELOADS_PER_REPAIR || self.server.as_ref().is_some_and(|it| it.url.is_some());
            self.step().await;
        }
    }

    /// Takes back configurations that point at this very process.
    pub async fn stop(self) {
        let Some(server) = self.server.clone() else { return };
        let name = self.registration().configuration_name();
        let withdraw = move || {
            for (_, kind, _) in WEBHOOKS.into_iter().filter(|_| server.url.is_some()) {
                drop(server.store.delete(&ObjectKey::new(kind_id(kind), "", &*name), DeleteOptions::default(), WRITER));
            }
            server.cluster.close();
        };
        drop(tokio::time::timeout(super::PATIENCE, spawn_blocking(withdraw)).await);
    }

    fn registration(&self) -> Registration<'_> {
        let watched = self.settings.namespaces.iter().map(|name| name.as_str()).collect();
        Registration { name: &self.settings.lease, namespace: self.connection.namespace(), watched }
    }

    async fn step(&mut self) {
        tokio::task::block_in_place(|| limits::with_large_stack(|| self.reload()));
        let is_needed = !self.scripts.is_empty() || self.server.is_some() || !self.is_ready();
        let complaint = match is_needed && !self.is_registered {
            true => self.serve().await.err().map(|error| format!("the rules are not in force: {error}")),
            false => return,
        };
        self.is_registered = complaint.is_none();
        if let Some(complaint) = complaint.as_ref().filter(|it| **it != self.last_complaint) {
            tracing::warn!("{complaint}");
        }
        self.last_complaint = complaint.unwrap_or_default();
    }

    fn reload(&mut self) {
        let read = Sources::read(&self.settings.controllers).ok();
        let Some(sources) = read.filter(|new| self.sources.as_ref() != Some(new)) else { return };
        // The leader tells of a script that doesn't compile.
        let current = load(&sources, |name| self.settings.choice.includes(&sources, name)).into_iter().filter_map(
            |(name, script)| script.ok().or_else(|| self.scripts.iter().find(|old| old.name == name).cloned()),
        );
        self.scripts = current.filter(|script| script.controls.rules.is_some()).collect();
        self.server.iter().for_each(|server| server.rules.set_scripts(&server.store, &self.scripts));
        (self.sources, self.is_registered) = (Some(sources), false);
    }

    async fn serve(&mut self) -> Result<(), StartError> {
        if self.server.is_none() {
            self.server = Some(self.listen().await?);
        }
        let registered =
            self.server.iter().try_for_each(|server| tokio::task::block_in_place(|| self.register(server)));
        registered.map_err(StartError::new)
    }

    async fn listen(&mut self) -> Result<Arc<Server>, StartError> {
        let WebhookSettings { listen, route } = &self.settings.webhooks;
        if matches!(route, Route::Url(None))
            && !self.connection.server.parse::<Uri>().is_ok_and(|url| is_loopback(&url))
        {
            return Err(StartError::new(
                "the API server has to reach this process; say how with --webhook-url and --webhook-listen, or use `setpoint bundle`",
            ));
        }
        let asked = listen.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
        let failed =
            |error| StartError::new(format!("cannot listen on {asked}: {error}; choose another with --webhook-listen"));
        let socket = TcpListener::bind(asked).await.map_err(failed)?;
        let address = reachable(socket.local_addr().map_err(failed)?);
        let (host, url) = match route {
            Route::Service(name) => (format!("{name}.{}.svc", self.connection.namespace()), None),
            Route::Url(Some(url)) => {
                (url.host().unwrap_or_default().trim_matches(['[', ']']).into(), Some(url.to_string()))
            }
            Route::Url(None) => (address.ip().to_string(), Some(format!("https://{address}"))),
        };
        let opened = Cluster::open(self.connection.clone(), self.settings.namespaces.clone(), Term::unending()).await;
        let (cluster, store) = opened.map_err(StartError::new)?;
        let credentials = match url {
            Some(_) => Credentials::generate().map_err(StartError::new),
            None => tokio::task::block_in_place(|| self.shared_authority(&store)),
        };
        let with_tls = |it: Credentials| Ok((it.tls(&[host]).map_err(StartError::new)?, it.authority().to_owned()));
        let (tls, authority) = credentials.and_then(with_tls).inspect_err(|_: &StartError| cluster.close())?;
        let rules = Rules::new(|text| tracing::info!("{text}"));
        rules.set_scripts(&store, &self.scripts);
        match &url {
            Some(url) => tracing::info!("serving the rules at {url}; they hold while the API server can reach that"),
            None => tracing::info!("serving the rules at {address}"),
        }
        let server = Arc::new(Server { cluster, store, rules, url, authority });
        let own = server.clone();
        self.tasks.spawn(listener::serve(socket, tls, move |request| own.clone().answer(request)));
        Ok(server)
    }

    /// The first replica makes it, and each signs a certificate of its own with it.
    fn shared_authority(&self, store: &Store) -> Result<Credentials, StartError> {
        let (registration, own) = (self.registration(), Credentials::generate().map_err(StartError::new)?);
        let key = ObjectKey::new(KindId::SECRET, registration.namespace, registration.secret_name());
        let secret = map! {
            "metadata": { "name": &key.name, "namespace": &key.namespace, "labels": registration.labels() },
            "data": { "ca.crt": BASE64_STANDARD.encode(own.authority()), "ca.key": BASE64_STANDARD.encode(own.authority_key()) },
        };
        let stored = match store.create(key.kind, secret, WRITER) {
            Err(refusal) if refusal.reason == Reason::AlreadyExists => {
                store.fetch(&key).and_then(|it| it.ok_or(refusal))
            }
            outcome => outcome,
        };
        let stored = stored.map_err(StartError::new)?;
        let read = |field: &str| String::from_utf8(BASE64_STANDARD.decode(stored["data"][field].as_str()?).ok()?).ok();
        let (authority, key_pair) = read("ca.crt")
            .zip(read("ca.key"))
            .ok_or_else(|| StartError::new(format!("{key} is damaged; delete it")))?;
        Ok(Credentials::of_authority(authority, key_pair))
    }

    fn register(&self, server: &Server) -> Result<(), Refusal> {
        let (registration, store) = (self.registration(), &server.store);
        let (name, authority) = (registration.configuration_name(), BASE64_STANDARD.encode(&server.authority));
        let send =
            |kind: &str, op| store.write(Write::new(store.kind(kind_id(kind))?, "", &*name, op, WRITER)).map(drop);
        if let Some(url) = &server.url {
            let client =
                |path: &str| value!({ "url": format!("{}{path}", url.trim_end_matches('/')), "caBundle": &authority });
            // A laptop that is closed must not block the cluster.
            let configurations = registration.configurations(&self.scripts, store.kinds(), false, client);
            return configurations
                .into_iter()
                .try_for_each(|config| send(&config["kind"].text(), Op::Apply { config, force: true }));
        }
        WEBHOOKS.into_iter().try_for_each(|(_, kind, _)| {
            let key = ObjectKey::new(kind_id(kind), "", &*name);
            let missing =
                || Refusal::new(Reason::NotFound, format!("there is no {key}; apply `setpoint bundle` again"));
            if store.fetch(&key)?.ok_or_else(missing)?["webhooks"][0]["clientConfig"]["caBundle"] == authority.as_str()
            {
                return Ok(());
            }
            let step = value!([{ "op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": &authority }]);
            send(kind, Op::Patch(Patch::Json(step)))
        })
    }
}

impl Server {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        let failure = |code, message: &'static str| reply::with_code(code, reply::whole(reply::TEXT, message));
        let Some((function, ..)) = WEBHOOKS.into_iter().find(|(.., path)| request.uri().path().ends_with(path)) else {
            return failure(StatusCode::NOT_FOUND, "this serves /mutate and /validate");
        };
        let Ok(body) = Limited::new(request.into_body(), LARGEST_REVIEW).collect().await else {
            return failure(StatusCode::PAYLOAD_TOO_LARGE, "an AdmissionReview may have at most 8 MiB");
        };
        let review = move || {
            let review: Map = serde_json::from_slice(&body.to_bytes()).ok()?;
            let request = Some(&review["request"]).filter(|request| !request["uid"].is_empty())?;
            let response = Value::from(self.rules.answer(&self.store, function, request));
            Some(reply::json(
                &map! { "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response },
            ))
        };
        let answered = spawn_blocking(review).await.ok().flatten();
        answered.unwrap_or_else(|| failure(StatusCode::BAD_REQUEST, "the body is no AdmissionReview"))
    }
}
