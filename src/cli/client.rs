//! A blocking client of the running daemon's API, found through the state folder's kubeconfig.

mod resource;

use std::io::{self, BufRead, BufReader, Read};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

pub use resource::Resource;

use super::output::warn;
use crate::daemon::cluster::Contact;
use crate::node;
use crate::object::{Object, Str, Value, json, yaml};
use crate::store::disk;

pub const JSON: &str = "application/json";
pub const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";
const CONNECT_LIMIT: Duration = Duration::from_secs(10);

pub type Parameters<'a> = &'a [(&'a str, &'a str)];

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("no daemon is running on {}{}", state.display(), what_to_do(*pods))]
    NotRunning {
        state: PathBuf,
        /// How many Pods have outlived the last daemon.
        pods: usize,
    },
    #[error("cannot use {}: {why}; the daemon writes it anew when it starts", path.display())]
    Kubeconfig { path: PathBuf, why: String },
    #[error("lost the connection to the daemon: {0}")]
    Connection(String),
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error("there is no kind {name:?}{}", .meant.as_ref().map_or(", and no object has that name; name one as in deployment/web".into(), |meant| format!("; did you mean `{meant}`?")))]
    UnknownKind { name: String, meant: Option<String> },
}

fn what_to_do(running_pods: usize) -> String {
    match running_pods {
        0 => "; start one with `setpoint run`, or name its folder with --state".into(),
        1 => ", but 1 Pod is still running; `setpoint run` adopts it, and `setpoint down` stops it".into(),
        pods => {
            format!(", but {pods} Pods are still running; `setpoint run` adopts them, and `setpoint down` stops them")
        }
    }
}

impl ClientError {
    fn not_running(state: &Path) -> Self {
        Self::NotRunning { state: state.into(), pods: node::running_pods(state) }
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { code: 404, .. })
    }

    pub fn lost(cause: impl ToString) -> Self {
        Self::Connection(cause.to_string())
    }

    pub fn of_status(status: &Value) -> Self {
        Self::Refused { code: status["code"].int() as u16, message: status["message"].str().into() }
    }
}

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    state: PathBuf,
    /// Host and port.
    pub address: String,
    pub token: String,
    /// `None` for a process on a cluster, which speaks plain HTTP.
    pub authority: Option<Certificate<'static>>,
}

impl Client {
    /// A client of the daemon, or of a `run --cluster` if only that is running. That neither is may show only as the
    /// error of the first request.
    pub fn connect(state: &Path) -> Result<Self, ClientError> {
        let daemon = Self::from_kubeconfig(state);
        let is_absent = |_: &Contact| !daemon.as_ref().is_ok_and(|daemon| daemon.get("/version", &[]).is_ok());
        let contact = Contact::find(state).filter(is_absent);
        contact.map_or(daemon, |it| Ok(Self::new(state, it.address.to_string(), it.token, None)))
    }

    fn from_kubeconfig(state: &Path) -> Result<Self, ClientError> {
        let path = state.join("kubeconfig");
        let unusable = |why: &dyn ToString| ClientError::Kubeconfig { path: path.clone(), why: why.to_string() };
        let text = std::fs::read_to_string(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => ClientError::not_running(state),
            _ => unusable(&error),
        })?;
        let config = yaml::read_one(&text).map_err(|error| unusable(&error))?;
        let cluster = &config["clusters"][0]["cluster"];
        let pem = BASE64_STANDARD.decode(cluster["certificate-authority-data"].str()).unwrap_or_default();
        let authority = Certificate::from_pem(&pem).map_err(|_| unusable(&"it holds no certificate"))?;
        let address = cluster["server"].str().trim_start_matches("https://");
        if leads_to_another_daemon(state, address) {
            return Err(ClientError::not_running(state));
        }
        Ok(Self::new(state, address.into(), config["users"][0]["user"]["token"].str().into(), Some(authority)))
    }

    fn new(state: &Path, address: String, token: String, authority: Option<Certificate<'static>>) -> Self {
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(authority.as_slice()))
            .unversioned_rustls_crypto_provider(crate::tls::provider());
        let agent = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_LIMIT))
            .user_agent(concat!("setpoint/", env!("CARGO_PKG_VERSION")));
        Self { agent: agent.build().into(), state: state.into(), address, token, authority }
    }

    pub fn get(&self, path: &str, parameters: Parameters) -> Result<Value, ClientError> {
        self.get_as(JSON, path, parameters)
    }

    pub fn get_as(&self, accept: &str, path: &str, parameters: Parameters) -> Result<Value, ClientError> {
        parse(self.open(accept, path, parameters)?)
    }

    /// A reply to read as it comes.
    pub fn open(
        &self,
        accept: &str,
        path: &str,
        parameters: Parameters,
    ) -> Result<impl BufRead + Send + use<>, ClientError> {
        self.send(Method::GET, &url(path, parameters), ("accept", accept), None)
    }

    pub fn post(&self, path: &str, parameters: Parameters, body: &Value) -> Result<Value, ClientError> {
        parse(self.send(Method::POST, &url(path, parameters), ("content-type", JSON), Some(body))?)
    }

    /// Sends a merge patch.
    pub fn patch(&self, path: &str, changes: &Value) -> Result<Value, ClientError> {
        self.patch_as("application/merge-patch+json", path, changes)
    }

    pub fn patch_as(&self, media_type: &str, path: &str, changes: &Value) -> Result<Value, ClientError> {
        parse(self.send(Method::PATCH, path, ("content-type", media_type), Some(changes))?)
    }

    pub fn delete(&self, path: &str, options: &Value) -> Result<Value, ClientError> {
        parse(self.send(Method::DELETE, path, ("content-type", JSON), Some(options))?)
    }

    pub fn list(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        parameters: Parameters,
    ) -> Result<Vec<Object>, ClientError> {
        let list = self.get(&resource.path(namespace, None), parameters)?;
        Ok(list["items"].items().iter().map(object).collect())
    }

    pub fn fetch(&self, resource: &Resource, namespace: &str, name: &str) -> Result<Object, ClientError> {
        Ok(object(&self.get(&resource.path(Some(namespace), Some(name)), &[])?))
    }

    pub fn find(&self, resource: &Resource, namespace: &str, name: &str) -> Result<Option<Object>, ClientError> {
        match self.fetch(resource, namespace, name) {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(Some),
        }
    }

    /// Each event's type and object, until the server ends the watch.
    pub fn watch(
        &self,
        accept: &str,
        path: &str,
        parameters: Parameters,
    ) -> Result<impl Iterator<Item = Result<(Str, Object), ClientError>> + Send + use<>, ClientError> {
        let lines = self.open(accept, path, &[&[("watch", "true")], parameters].concat())?.split(b'\n');
        Ok(lines.map(|line| {
            let event = json::parse(&line.map_err(ClientError::lost)?).map_err(ClientError::lost)?;
            match event["type"].str() {
                "ERROR" => Err(ClientError::of_status(&event["object"])),
                _ => Ok((event["type"].text(), object(&event["object"]))),
            }
        }))
    }

    fn send(
        &self,
        method: Method,
        target: &str,
        (header, media_type): (&str, &str),
        body: Option<&Value>,
    ) -> Result<BufReader<ureq::BodyReader<'static>>, ClientError> {
        let scheme = if self.authority.is_some() { "https" } else { "http" };
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{scheme}://{}{target}", self.address))
            .header("authorization", format!("Bearer {}", self.token))
            .header(header, media_type);
        let sent = match body {
            Some(body) => self.agent.run(request.body(json::to_string(body)).map_err(ClientError::lost)?),
            None => self.agent.run(request.body(()).map_err(ClientError::lost)?),
        };
        let (head, body) = sent.map_err(|error| self.explain(error))?.into_parts();
        for warning in head.headers.get_all("warning") {
            let quoted = String::from_utf8_lossy(warning.as_bytes());
            let text: String = serde_json::from_str(quoted.trim_start_matches("299 - ")).unwrap_or_default();
            warn(text);
        }
        let reader = BufReader::new(body.into_reader());
        if head.status.is_success() { Ok(reader) } else { Err(ClientError::of_status(&parse(reader)?)) }
    }

    fn explain(&self, error: ureq::Error) -> ClientError {
        match error {
            // `InvalidData` is a failed TLS handshake: another program has the port now.
            ureq::Error::Io(cause)
                if matches!(cause.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::InvalidData) =>
            {
                ClientError::not_running(&self.state)
            }
            other => ClientError::lost(other),
        }
    }
}

/// Whether something listens at a kubeconfig's address although no daemon holds the state folder that it is in. That is
/// how a copy of a running project looks, and its token would be accepted.
fn leads_to_another_daemon(state: &Path, address: &str) -> bool {
    // The lock is tried last, as a daemon that is just starting would fail if it met it taken.
    let listens = || address.parse().is_ok_and(|address| TcpStream::connect_timeout(&address, CONNECT_LIMIT).is_ok());
    disk::is_state_folder(state) && listens() && disk::lock(state).is_ok()
}

pub fn url(path: &str, parameters: Parameters) -> String {
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

pub fn object(value: &Value) -> Object {
    Object(value.as_map().cloned().unwrap_or_default())
}

fn parse(mut reader: impl Read) -> Result<Value, ClientError> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).map_err(ClientError::lost)?;
    json::parse(&bytes).map_err(ClientError::lost)
}
