//! What a process on a cluster serves, in plain HTTP: health and metrics to anyone, and its controllers' reports to
//! whoever can read its state folder.

use std::convert::Infallible;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

use crate::api::reply::{self, Reply};
use crate::api::{random_token, reachable, same_secret};
use crate::cluster::Term;
use crate::daemon::StartError;
use crate::handlers::{self, Endpoint, HandlerError};
use crate::object::Map;

const CONTACT_FILE: &str = "cluster.json";
const METRICS: &str = "/metrics";

/// How commands on this machine reach the process.
#[derive(Serialize, Deserialize, PartialEq)]
pub struct Contact {
    pub address: SocketAddr,
    pub token: String,
}

impl Contact {
    fn read(state: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(state.join(CONTACT_FILE)).ok()?).ok()
    }

    /// That of a process that is still there.
    pub fn find(state: &Path) -> Option<Self> {
        Self::read(state).filter(|it| TcpStream::connect_timeout(&it.address, Duration::from_secs(1)).is_ok())
    }

    fn write(&self, state: &Path) -> io::Result<()> {
        std::fs::create_dir_all(state)?;
        let draft = state.join(format!("{CONTACT_FILE}.{}", fastrand::u32(..)));
        let mut file = std::fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        std::fs::rename(draft, state.join(CONTACT_FILE))
    }
}

pub struct Monitor {
    contact: Contact,
    state: PathBuf,
    /// Whether it serves the rules, if a Service is to send their reviews here.
    is_ready: AtomicBool,
    /// The latest, once this process has led.
    term: Mutex<Option<Term>>,
    /// Empty unless this process leads.
    endpoints: Mutex<Arc<Vec<Endpoint>>>,
}

impl Monitor {
    pub async fn start(asked: Option<SocketAddr>, state: &Path) -> Result<Arc<Self>, StartError> {
        let asked = asked.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
        let failed =
            |error| StartError::new(format!("cannot listen on {asked}: {error}; choose another with --listen"));
        let listener = TcpListener::bind(asked).await.map_err(failed)?;
        let address = reachable(listener.local_addr().map_err(failed)?);
        let token = random_token().map_err(|error| StartError::new(error.to_string()))?;
        let contact = Contact { address, token };
        let monitor = Arc::new(Self {
            contact,
            state: state.into(),
            is_ready: false.into(),
            term: None.into(),
            endpoints: Mutex::default(),
        });
        // Of the replicas that share a state folder, the leader is the one to ask.
        if Contact::find(state).is_none_or(|other| other.address == address) {
            drop(monitor.contact.write(state));
        }
        tracing::info!("serving /healthz and /metrics at http://{address}");
        tokio::spawn(monitor.clone().accept(listener));
        Ok(monitor)
    }

    pub fn serve(&self, endpoints: Vec<Endpoint>) {
        if !endpoints.is_empty()
            && let Err(error) = self.contact.write(&self.state)
        {
            tracing::warn!("`setpoint why` won't work: can't write to {}: {error}; see --state", self.state.display());
        }
        *self.endpoints.lock() = Arc::new(endpoints);
    }

    pub fn set_term(&self, term: Term) {
        *self.term.lock() = Some(term);
    }

    pub fn set_ready(&self, is_ready: bool) {
        self.is_ready.store(is_ready, Ordering::Relaxed);
    }

    pub fn withdraw(&self) {
        if Contact::read(&self.state).as_ref() == Some(&self.contact) {
            drop(std::fs::remove_file(self.state.join(CONTACT_FILE)));
        }
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Usually out of descriptors: trying again at once would only spin.
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            };
            let own = self.clone();
            let service = service_fn(move |request| {
                let own = own.clone();
                async move { Ok::<_, Infallible>(tokio::task::block_in_place(|| own.answer(&request))) }
            });
            tokio::spawn(
                http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
            );
        }
    }

    fn answer(&self, request: &Request<Incoming>) -> Reply {
        let (path, endpoints) = (request.uri().path(), self.endpoints.lock().clone());
        let token = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let parameters = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        let parameters: Map = parameters.map(|(name, value)| (name.into_owned(), value.into_owned())).collect();
        let answer = || endpoints.iter().find(|endpoint| endpoint.path == path).map(|it| (it.answer)(&parameters));
        let is_stalled = self.term.lock().as_ref().is_some_and(Term::is_stalled);
        match path {
            "/healthz" | "/livez" if is_stalled => {
                failure(StatusCode::SERVICE_UNAVAILABLE, "it leads, but can't renew its Lease; its log says why")
            }
            "/readyz" if !self.is_ready.load(Ordering::Relaxed) => {
                failure(StatusCode::SERVICE_UNAVAILABLE, "it does not serve its rules yet")
            }
            // A replica that stands by is ready too, or no rolling update could replace the leader.
            "/healthz" | "/livez" | "/readyz" => reply::whole(reply::TEXT, "ok"),
            METRICS => {
                let rest = if let Some(Ok(handlers::Reply::Text(text))) = answer() { text } else { String::new() };
                let about =
                    "# HELP setpoint_leader Whether this replica runs the controllers.\n# TYPE setpoint_leader gauge";
                reply::whole(
                    reply::TEXT,
                    format!("{about}\nsetpoint_leader {}\n{rest}", u8::from(!endpoints.is_empty() && !is_stalled)),
                )
            }
            _ if !token.is_some_and(|token| same_secret(token, &self.contact.token)) => {
                failure(StatusCode::UNAUTHORIZED, "this needs the token in the process's state folder")
            }
            "/version" => reply::json(&map! { "setpointVersion": env!("CARGO_PKG_VERSION") }),
            _ if endpoints.is_empty() => failure(
                StatusCode::SERVICE_UNAVAILABLE,
                "this replica is not leading; ask the one that the Lease names",
            ),
            _ => match answer().filter(|_| request.method() == Method::GET) {
                Some(Ok(handlers::Reply::Json(value))) => reply::json(&value),
                Some(Ok(handlers::Reply::Text(text))) => reply::whole(reply::TEXT, text),
                Some(Ok(handlers::Reply::Output(bytes))) => reply::whole(reply::TEXT, bytes),
                Some(Err(HandlerError::NotFound(message))) => failure(StatusCode::NOT_FOUND, &message),
                Some(Err(error)) => failure(StatusCode::BAD_REQUEST, &error.to_string()),
                None => failure(StatusCode::NOT_FOUND, "with --cluster the objects are the cluster's; use kubectl"),
            },
        }
    }
}

fn failure(code: StatusCode, message: &str) -> Reply {
    reply::with_code(code, reply::json(&map! { "kind": "Status", "code": code.as_u16(), "message": message }))
}
