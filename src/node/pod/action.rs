//! What a probe or a hook does: run a command, open a port, make an HTTP or gRPC request, or sleep.

use std::io;

use tokio::net::TcpStream;

use super::supervisor::Supervisor;
use super::{requests, secrets};
use crate::handlers::ExecRequest;
use crate::linux::shortage;
use crate::node::exec;
use crate::node::keeper::StartError;
use crate::object::Value;

const RETRY_HOOK: std::time::Duration = std::time::Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// `port` is as the container declares it, and `address` has the real one.
    #[error("dial tcp {address}: {error}")]
    Closed { port: u16, address: String, error: io::Error },
    /// The daemon was unable to find out, so nothing is held against the container.
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Other(String),
}

pub(super) fn other(error: impl ToString) -> Failure {
    Failure::Other(error.to_string())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Probe,
    Hook,
}

/// A hook is tried until its outcome is known, so it may run more than once, as in Kubernetes.
pub async fn perform_hook(of: Supervisor<'_>, hook: &Value) -> Result<(), Failure> {
    loop {
        match perform(of, hook, Purpose::Hook).await {
            Err(Failure::Unknown(_)) => tokio::time::sleep(RETRY_HOOK).await,
            outcome => return outcome,
        }
    }
}

pub async fn perform(of: Supervisor<'_>, action: &Value, purpose: Purpose) -> Result<(), Failure> {
    let given = |field: &str| Some(&action[field]).filter(|settings| !settings.is_null());
    if let Some(settings) = given("exec") {
        run(of, &settings["command"], purpose).await
    } else if let Some(settings) = given("httpGet") {
        match requests::get(of, settings).await? {
            // A hook has only to be delivered.
            status if purpose == Purpose::Hook || (200..400).contains(&status) => Ok(()),
            status => Err(other(format!("HTTP probe failed with statuscode: {status}"))),
        }
    } else if let Some(settings) = given("grpc") {
        requests::check_health(of, settings).await
    } else if let Some(settings) = given("tcpSocket") {
        dial(of, settings).await.map(drop)
    } else {
        tokio::time::sleep(super::seconds(action["sleep"]["seconds"].int())).await;
        Ok(())
    }
}

async fn run(of: Supervisor<'_>, command: &Value, purpose: Purpose) -> Result<(), Failure> {
    let run = of.container.run().ok_or_else(|| other("the container is not running"))?;
    let (spec, mark) = (of.spec(), shortage::Mark::now());
    let known = of.container.runtime().exec_variables(&run, &spec);
    if mark.has_run_short() {
        return Err(Failure::Unknown("cannot read the container's variables".to_owned()));
    }
    // As on a kubelet, `$$` stands for `$` in a probe, and is left to the shell in a hook.
    let fill =
        |word: &Value| if purpose == Purpose::Probe { known.expand(word.str()) } else { known.substitute(word.str()) };
    let (written, program) = (command[0].str(), fill(&command[0]));
    let command = command.items().iter().map(fill).collect();
    let session = match of.container.exec(of.pod, ExecRequest { command, ..ExecRequest::default() }).await {
        Ok(session) => session,
        Err(StartError::Command(message)) => return Err(other(secrets::unexpand(&spec, message, &program, written))),
        Err(error) => return Err(Failure::Unknown(error.to_string())),
    };
    match exec::finish(session).await.map_err(|error| Failure::Unknown(error.to_string()))? {
        (0, _) => Ok(()),
        (code, output) if output.is_empty() => Err(other(format!("the command exited with {code}"))),
        (_, output) => Err(other(output)),
    }
}

/// The connection, and its address as a `Host` header gives it.
pub(super) async fn dial(of: Supervisor<'_>, settings: &Value) -> Result<(TcpStream, String), Failure> {
    let (spec, port) = (of.spec(), &settings["port"]);
    let named = || spec["ports"].item_with("name", port.str())["containerPort"].as_int();
    let number =
        port.as_int().or_else(named).ok_or_else(|| other(format!("the container has no port named {port}")))? as u16;
    let mark = shortage::Mark::now();
    let (host, stream) = match settings["host"].str() {
        "" => (of.pod.network.address().to_string(), of.pod.connect(number).await),
        host @ ("localhost" | "127.0.0.1") => (host.to_owned(), of.pod.connect_from_inside(number).await),
        host => (host.to_owned(), TcpStream::connect((host, number)).await),
    };
    let address = format!("{host}:{}", of.pod.network.ports().real(number));
    // For the Pod's own address, this error means that the machine has no port left to connect from.
    let lacks_ports =
        |error: &io::Error| error.kind() == io::ErrorKind::AddrNotAvailable && settings["host"].str().is_empty();
    match stream.inspect_err(shortage::note) {
        Ok(stream) => Ok((stream, address)),
        Err(error) if mark.has_run_short() || lacks_ports(&error) => {
            Err(Failure::Unknown(format!("dial tcp {address}: {error}")))
        }
        Err(error) => Err(Failure::Closed { port: number, address, error }),
    }
}
