//! Requests to the API server: credentials, time limits, retries, and its errors as the store's.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT, WARNING};
use http::{HeaderValue, Response};
use kube::client::Body;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::decode;
use super::request::Request;
use crate::loopback::is_loopback;
use crate::object::{FieldError, Map, Problem, Value, json};
use crate::store::{Reason, Refusal};

/// A little longer than the server itself gives a write.
const REPLY_LIMIT: Duration = Duration::from_secs(35);
const READ_PATIENCE: Duration = Duration::from_secs(10);
/// Credentials that are refused are asked for anew, but no sooner than this after the last time.
const SHORTEST_LOGIN: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("can't use a cluster: {0}\nSet KUBECONFIG to its kubeconfig, or run inside one of its Pods")]
pub struct ConnectError(String);

#[derive(Clone)]
pub struct Connection {
    /// With the time at which it got its credentials.
    client: Arc<tokio::sync::Mutex<(kube::Client, Instant)>>,
    namespace: Arc<str>,
    runtime: Handle,
    pub server: String,
    /// The authority that signed the server's certificate, as PEM.
    pub authority: Option<String>,
}

pub struct Reply {
    pub is_created: bool,
    pub body: Map,
    pub warnings: Vec<String>,
}

pub struct Failure {
    pub refusal: Refusal,
    /// How long the server asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl Failure {
    /// Whether the same request may do better later.
    pub fn is_passing(&self) -> bool {
        matches!(self.refusal.reason, Reason::TooManyRequests | Reason::ServiceUnavailable | Reason::Timeout)
    }

    /// Whether a write may have been carried out all the same.
    pub fn is_doubtful(&self) -> bool {
        self.refusal.reason.code() >= 500
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, retry_after: None }
    }
}

/// Pauses that grow from a tenth of a second to two, spread so that workers don't return together.
#[derive(Default)]
pub struct Backoff(u32);

impl Backoff {
    pub async fn pause(&mut self, asked: Option<Duration>) {
        let own = Duration::from_millis(100 << self.0.min(4)).mul_f64(0.75 + fastrand::f64() / 2.0);
        self.0 += 1;
        sleep(own.max(asked.unwrap_or_default().min(Duration::from_secs(30)))).await;
    }
}

/// An error with all of its causes, of which the last usually says most.
fn explain(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

fn pem(certificates: &[Vec<u8>]) -> String {
    let one = |der: &Vec<u8>| {
        let lines = der.chunks(48).map(|chunk| base64::engine::general_purpose::STANDARD.encode(chunk) + "\n");
        format!("-----BEGIN CERTIFICATE-----\n{}-----END CERTIFICATE-----\n", lines.collect::<String>())
    };
    certificates.iter().map(one).collect()
}

async fn configuration() -> Result<kube::Config, ConnectError> {
    let mut config = kube::Config::infer().await.map_err(|error| ConnectError(explain(&error)))?;
    // Only the sender of a write knows whether it can be repeated.
    config.default_retry = false;
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("setpoint/", env!("CARGO_PKG_VERSION")))));
    // As for kubectl, the variables don't apply to a server on this machine. A kubeconfig's `proxy-url` does.
    if is_loopback(&config.cluster_url) {
        let of_variables = ["HTTPS_PROXY", "https_proxy"].map(|name| std::env::var(name).ok()?.parse().ok());
        config.proxy_url.take_if(|proxy| of_variables.contains(&Some(proxy.clone())));
    }
    Ok(config)
}

/// This runs the kubeconfig's credential plugin, if it has one.
async fn log_in(config: kube::Config) -> Result<kube::Client, ConnectError> {
    let client = tokio::task::spawn_blocking(|| kube::Client::try_from(config)).await;
    client.map_err(|error| ConnectError(explain(&error)))?.map_err(|error| ConnectError(explain(&error)))
}

impl Connection {
    /// From `$KUBECONFIG`, `~/.kube/config` or the Pod's own account.
    pub async fn infer() -> Result<Self, ConnectError> {
        let config = configuration().await?;
        let from_file = || std::fs::read_to_string(config.root_cert_file.as_ref()?).ok();
        let authority = config.root_cert.as_deref().map(pem).or_else(from_file);
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let namespace = config.default_namespace.as_str().into();
        let client = Arc::new((log_in(config).await?, Instant::now()).into());
        Ok(Self { client, namespace, runtime: Handle::current(), server, authority })
    }

    /// The kubeconfig's namespace, or the Pod's.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Reads the kubeconfig anew, unless that has been done since `refused`. Says whether there are newer credentials.
    async fn renew_credentials(&self, refused: Instant) -> bool {
        let mut held = self.client.lock().await;
        if held.1 == refused && refused.elapsed() >= SHORTEST_LOGIN {
            held.1 = Instant::now();
            let renewed = async {
                let config = configuration().await?;
                // Somebody may have switched the kubeconfig to another cluster.
                if config.cluster_url.to_string().trim_end_matches('/') != self.server {
                    return Err(ConnectError(format!("the kubeconfig no longer names {}", self.server)));
                }
                log_in(config).await
            };
            match renewed.await {
                Ok(client) => held.0 = client,
                Err(ConnectError(why)) => tracing::warn!("can't renew the credentials: {why}"),
            }
        }
        held.1 != refused
    }

    pub(super) fn runtime(&self) -> &Handle {
        &self.runtime
    }

    pub(super) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::task::block_in_place(|| self.runtime.block_on(work))
    }

    pub(super) fn unreachable(&self, why: &(dyn Error + 'static)) -> Refusal {
        Refusal::new(Reason::ServiceUnavailable, format!("no answer from {}: {}", self.server, explain(why)))
    }

    /// Returns once a successful reply has begun.
    pub(super) async fn begin(&self, request: &Request) -> Result<Response<Body>, Failure> {
        let (mut response, logged_in) = self.send(request).await?;
        if response.status() == http::StatusCode::UNAUTHORIZED && self.renew_credentials(logged_in).await {
            response = self.send(request).await?.0;
        }
        if response.status().is_success() {
            return Ok(response);
        }
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let code = response.status().as_u16();
        let body = self.in_time(response.into_body().collect_bytes()).await?;
        let status =
            json::parse(&body).unwrap_or_else(|_| value!({ "message": String::from_utf8_lossy(&body).trim() }));
        Err(Failure { refusal: refusal(code, &status), retry_after: seconds.map(Duration::from_secs) })
    }

    async fn send(&self, request: &Request) -> Result<(Response<Body>, Instant), Refusal> {
        let builder = http::Request::builder().method(&request.method).uri(&request.target);
        let built = builder.header(ACCEPT, request.accept).header(CONTENT_TYPE, request.content_type);
        let built = built.body(Body::from(request.body.clone()));
        let built = built.map_err(|error| Refusal::new(Reason::BadRequest, error.to_string()))?;
        let (client, logged_in) = self.client.lock().await.clone();
        Ok((self.in_time(client.send(built)).await?, logged_in))
    }

    async fn in_time<T>(&self, work: impl Future<Output = kube::Result<T>>) -> Result<T, Refusal> {
        timeout(REPLY_LIMIT, work)
            .await
            .map_err(|late| self.unreachable(&late))?
            .map_err(|error| self.unreachable(&error))
    }

    /// One attempt. It runs on the thread that drives the connections, since waking another at each of its steps would
    /// cost more than the steps do.
    pub(super) async fn exchange(&self, request: &Request) -> Result<Reply, Failure> {
        let (own, request, mut attempt) = (self.clone(), request.clone(), JoinSet::new());
        attempt.spawn_on(async move { own.exchange_here(&request).await }, &self.runtime);
        attempt.join_next().await.expect("it has one task").map_err(|cut_short| self.unreachable(&cut_short))?
    }

    async fn exchange_here(&self, request: &Request) -> Result<Reply, Failure> {
        let response = self.begin(request).await?;
        let quoted = |header: &HeaderValue| {
            Some(header.to_str().ok()?.split_once('"')?.1.strip_suffix('"')?.replace("\\\"", "\""))
        };
        let warnings = response.headers().get_all(WARNING).iter().filter_map(quoted).collect();
        let is_created = response.status() == http::StatusCode::CREATED;
        let body = self.in_time(response.into_body().collect_bytes()).await?;
        let body = decode::reply(&body).map_err(|error| self.unreachable(&error))?;
        Ok(Reply { is_created, body, warnings })
    }

    /// A read, tried again for a while if the trouble may pass.
    pub(super) async fn read(&self, request: &Request) -> Result<Map, Refusal> {
        let (deadline, mut backoff) = (Instant::now() + READ_PATIENCE, Backoff::default());
        loop {
            match self.exchange(request).await {
                Ok(reply) => return Ok(reply.body),
                Err(failure) if failure.is_passing() && Instant::now() < deadline => {
                    backoff.pause(failure.retry_after).await
                }
                Err(failure) => return Err(failure.refusal),
            }
        }
    }

    pub(super) async fn find(&self, request: &Request) -> Result<Option<Map>, Refusal> {
        match self.read(request).await {
            Err(refusal) if refusal.reason == Reason::NotFound => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}

/// From a Status.
pub(super) fn refusal(code: u16, status: &Value) -> Refusal {
    let reason = match code {
        401 => Reason::Unauthorized,
        403 => Reason::Forbidden,
        404 => Reason::NotFound,
        405 => Reason::MethodNotAllowed,
        409 if status["reason"] == "AlreadyExists" => Reason::AlreadyExists,
        409 => Reason::Conflict,
        410 => Reason::Expired,
        413 => Reason::RequestEntityTooLarge,
        415 => Reason::UnsupportedMediaType,
        422 => Reason::Invalid,
        429 => Reason::TooManyRequests,
        408 | 504 => Reason::Timeout,
        500 if status["reason"] == "ServerTimeout" => Reason::Timeout,
        502 | 503 => Reason::ServiceUnavailable,
        500.. => Reason::InternalError,
        _ => Reason::BadRequest,
    };
    let mut message = status["message"].as_str().map_or_else(|| format!("the server answered {code}"), str::to_owned);
    if reason == Reason::Forbidden && message.contains(" cannot ") && message.contains(" in API group ") {
        message += "; grant that right (`setpoint bundle` prints the rights that the scripts need)";
    }
    Refusal::new(reason, message).because(status["details"]["causes"].items().iter().map(cause).collect())
}

fn cause(cause: &Value) -> FieldError {
    use Problem::*;
    let known = [Required, Forbidden, Duplicate, NotSupported, NotFound, TooLong, TooMany, WrongType, Conflict];
    let mut known = known.into_iter().chain([NamespaceTerminating, DisruptionBudget]);
    let problem = known.find(|problem| cause["reason"] == problem.cause()).unwrap_or(Invalid);
    FieldError::new(cause["field"].str(), problem, cause["message"].str())
}
