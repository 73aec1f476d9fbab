//! `setpoint ui`: a page on loopback, and the few questions that it may put to the daemon.
//!
//! The browser never gets the daemon's token. It gets a key that lasts as long as this command and opens only the
//! reads in `data`, and with `--actions` what `stop`, `start` and `restart` do.

mod data;

use std::convert::Infallible;
use std::io::IsTerminal;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use clap::Args;
use http::{HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use crate::api::reply::{self, Reply};
use crate::api::{random_token, same_secret};
use crate::cli::client::{Client, ClientError};
use crate::cli::objects::lifecycle::{self, Action};
use crate::cli::output::print_line;
use crate::cli::{Failure, Folders, Outcome};
use crate::object::Map;

const EXAMPLES: &str = "\
Examples:
  setpoint ui
  setpoint ui --port 8800 --no-open    On a server; then `ssh -L 8800:127.0.0.1:8800 SERVER`

The address that it prints holds a key. Whoever has it can read logs and objects, though no Secret's values.";

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/actions.js", SCRIPT, include_str!("page/actions.js")),
    ("/address.js", SCRIPT, include_str!("page/address.js")),
    ("/daemon.js", SCRIPT, include_str!("page/daemon.js")),
    ("/details.js", SCRIPT, include_str!("page/details.js")),
    ("/elements.js", SCRIPT, include_str!("page/elements.js")),
    ("/filter.js", SCRIPT, include_str!("page/filter.js")),
    ("/patch.js", SCRIPT, include_str!("page/patch.js")),
    ("/tabs.js", SCRIPT, include_str!("page/tabs.js")),
    ("/problems.js", SCRIPT, include_str!("page/problems.js")),
    ("/tree.js", SCRIPT, include_str!("page/tree.js")),
];
const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

/// Open a live dashboard in the browser
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Ui {
    /// The loopback port to serve it on [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address
    #[arg(long)]
    no_open: bool,
    /// Let the page restart, stop and start Apps and workloads [default: it only reads]
    #[arg(long)]
    actions: bool,
}

struct Dashboard {
    state: PathBuf,
    client: Mutex<Client>,
    key: String,
    has_actions: bool,
    /// Can be traded for the key once. It is what a browser is started with, since any user can read a command line.
    ticket: Mutex<Option<String>>,
}

impl Ui {
    pub fn run(self, folders: &Folders) -> Outcome {
        let client = Client::connect(&folders.state)?;
        client.get("/version", &[])?;
        let secret =
            || random_token().map_err(|error| Failure::new(format!("the system gave no random bytes: {error}")));
        let dashboard = Arc::new(Dashboard {
            state: folders.state.clone(),
            client: client.into(),
            key: secret()?,
            has_actions: self.actions,
            ticket: None.into(),
        });
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let asked = SocketAddr::from((Ipv4Addr::LOCALHOST, self.port.unwrap_or(0)));
            let listener = TcpListener::bind(asked).await;
            let listener = listener
                .map_err(|error| Failure::new(format!("cannot listen on {asked}: {error}; choose another --port")))?;
            let address = listener.local_addr()?;
            print_line(format_args!("http://{address}/#{}", dashboard.key));
            eprintln!("The dashboard is served until Ctrl-C.");
            let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
            if !self.no_open && has_desktop && std::io::stdout().is_terminal() {
                open_browser(format!("http://{address}/#{}", dashboard.ticket.lock().insert(secret()?)));
            }
            loop {
                let (stream, dashboard) = (listener.accept().await?.0, dashboard.clone());
                let service = service_fn(move |request| {
                    let dashboard = dashboard.clone();
                    async move { Ok::<_, Infallible>(guarded(dashboard.answer(request).await)) }
                });
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        })
    }
}

/// If there is none, the printed address still serves.
fn open_browser(address: String) {
    std::thread::spawn(move || {
        Command::new("xdg-open").arg(address).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status()
    });
}

fn guarded(mut reply: Reply) -> Reply {
    for (name, value) in HEADERS {
        reply.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    reply
}

fn refusal(code: StatusCode, message: &str) -> Reply {
    reply::with_code(code, reply::json(&map! { "message": message }))
}

impl Dashboard {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        let path = request.uri().path().to_owned();
        let acts = path == "/act";
        if request.method() != (if acts { Method::POST } else { Method::GET }) || acts && !self.has_actions {
            return refusal(
                StatusCode::METHOD_NOT_ALLOWED,
                "the dashboard changes nothing, but for what `--actions` allows",
            );
        }
        if let Some((_, content_type, content)) = FILES.iter().find(|(name, ..)| *name == path) {
            return reply::whole(content_type, *content);
        }
        let credential = request.headers().get("authorization").and_then(|value| value.to_str().ok());
        let given = credential.and_then(|credential| credential.strip_prefix("Bearer ")).unwrap_or("");
        let is_ticket = || path == "/key" && self.ticket.lock().take_if(|ticket| same_secret(given, ticket)).is_some();
        if !same_secret(given, &self.key) && !is_ticket() {
            return refusal(StatusCode::UNAUTHORIZED, "open the address that `setpoint ui` printed, with its key");
        }
        if path == "/key" {
            return reply::json(&self.key);
        }
        if path == "/actions" {
            return reply::json(&self.has_actions);
        }
        let query: Map = form_urlencoded::parse(request.uri().query().unwrap_or("").as_bytes()).into_owned().collect();
        let answered =
            tokio::task::spawn_blocking(move || if acts { self.act(&query) } else { self.ask(&path, &query) }).await;
        answered.unwrap_or_else(|error| refusal(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()))
    }

    fn act(&self, query: &Map) -> Reply {
        let action = match query["action"].str() {
            "stop" => Action::Stop,
            "start" => Action::Start,
            "restart" => Action::Restart,
            _ => return refusal(StatusCode::BAD_REQUEST, "the actions are restart, stop and start"),
        };
        let (client, told) = (self.client.lock().clone(), Mutex::new(Vec::new()));
        let word = format!("{}/{}", query["kind"].str(), query["name"].str());
        match lifecycle::act(&client, action, query["namespace"].str(), &[word], |_, label, what| {
            told.lock().push(format!("{label} {what}"))
        }) {
            Ok(()) => reply::json(&told.into_inner().join("; ")),
            Err(failure) => refusal(StatusCode::BAD_REQUEST, &failure.message()),
        }
    }

    fn ask(&self, path: &str, query: &Map) -> Reply {
        let client = self.client.lock().clone();
        match data::answer(&client, path, query) {
            Ok(Some(value)) => reply::json(&value),
            Ok(None) => refusal(StatusCode::NOT_FOUND, "there is no such page"),
            Err(error @ (ClientError::Refused { .. } | ClientError::UnknownKind { .. })) => {
                refusal(StatusCode::BAD_REQUEST, &error.to_string())
            }
            Err(error) => {
                // The next daemon may have another port.
                if let Ok(client) = Client::connect(&self.state) {
                    *self.client.lock() = client;
                }
                refusal(StatusCode::BAD_GATEWAY, &error.to_string())
            }
        }
    }
}
