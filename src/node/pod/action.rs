//! What a probe or a hook does: run a command, open a port, make an HTTP or gRPC request, or sleep.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::secrets;
use super::supervisor::Supervisor;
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

fn other(error: impl ToString) -> Failure {
    Failure::Other(error.to_string())
}

/// A hook is tried until its outcome is known, so it may run more than once, as in Kubernetes.
pub async fn perform_hook(of: Supervisor<'_>, hook: &Value) -> Result<(), Failure> {
    loop {
        match perform(of, hook).await {
            Err(Failure::Unknown(_)) => tokio::time::sleep(RETRY_HOOK).await,
            outcome => return outcome,
        }
    }
}

pub async fn perform(of: Supervisor<'_>, action: &Value) -> Result<(), Failure> {
    let given = |field: &str| Some(&action[field]).filter(|settings| !settings.is_null());
    if let Some(settings) = given("exec") {
        run(of, &settings["command"]).await
    } else if let Some(settings) = given("httpGet") {
        get(of, settings).await
    } else if let Some(settings) = given("grpc") {
        check_health(of, settings).await
    } else if let Some(settings) = given("tcpSocket") {
        dial(of, settings).await.map(drop)
    } else {
        tokio::time::sleep(super::seconds(action["sleep"]["seconds"].int())).await;
        Ok(())
    }
}

async fn run(of: Supervisor<'_>, command: &Value) -> Result<(), Failure> {
    let run = of.container.run().ok_or_else(|| other("the container is not running"))?;
    let (spec, mark) = (of.spec(), shortage::Mark::now());
    let known = of.container.runtime().exec_variables(&run, &spec);
    if mark.has_run_short() {
        return Err(Failure::Unknown("cannot read the container's variables".to_owned()));
    }
    let (written, program) = (command[0].str(), known.substitute(command[0].str()));
    let command = command.items().iter().map(|word| known.substitute(word.str())).collect();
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
async fn dial(of: Supervisor<'_>, settings: &Value) -> Result<(TcpStream, String), Failure> {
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

async fn get(of: Supervisor<'_>, settings: &Value) -> Result<(), Failure> {
    let (stream, address) = dial(of, settings).await?;
    let mut request = Request::get(format!("/{}", settings["path"].str().trim_start_matches('/').replace(' ', "%20")));
    let headers = settings["httpHeaders"].items();
    for header in headers {
        request = request.header(header["name"].str(), header["value"].str());
    }
    for (name, value) in
        [("host", address.as_str()), ("user-agent", "kube-probe/1.34"), ("accept", "*/*"), ("connection", "close")]
    {
        if !headers.iter().any(|header| header["name"].str().eq_ignore_ascii_case(name)) {
            request = request.header(name, value);
        }
    }
    let request = request.body(Full::default()).map_err(other)?;
    let status = match settings["scheme"].str() {
        "HTTPS" => status_of(request, encrypt(stream).await?).await,
        _ => status_of(request, stream).await,
    };
    match status.map_err(other)? {
        200..400 => Ok(()),
        status => Err(other(format!("HTTP probe failed with statuscode: {status}"))),
    }
}

async fn status_of(request: Request<Full<Bytes>>, stream: impl AsyncRead + AsyncWrite + Unpin) -> hyper::Result<u16> {
    let (mut sender, connection) =
        hyper::client::conn::http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(stream)).await?;
    let exchange = async move {
        let response = sender.send_request(request).await?;
        let status = response.status().as_u16();
        // Hanging up before a short answer is complete would fill the server's log with broken pipes.
        let _ = tokio::time::timeout(
            std::time::Duration::from_millis(200),
            Limited::new(response.into_body(), 10 * 1024).collect(),
        )
        .await;
        Ok(status)
    };
    drive(connection, exchange).await
}

/// Runs a connection for just as long as an exchange on it takes.
async fn drive<T>(connection: impl Future, exchange: impl Future<Output = T>) -> T {
    let connection = async {
        connection.await;
        std::future::pending().await
    };
    tokio::select! { outcome = exchange => outcome, never = connection => never }
}

/// Calls `grpc.health.v1.Health/Check`, whose request and reply have one field each.
async fn check_health(of: Supervisor<'_>, settings: &Value) -> Result<(), Failure> {
    const SERVING: &[u8] = &[0, 0, 0, 0, 2, 0x08, 1];
    let (stream, address) = dial(of, settings).await?;
    let request = Request::post(format!("http://{address}/grpc.health.v1.Health/Check"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(Full::new(Bytes::from(health_request(settings["service"].str()))))
        .map_err(other)?;
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.map_err(other)?;
    let exchange = async move {
        let (head, body) = sender.send_request(request).await.map_err(other)?.into_parts();
        let body = Limited::new(body, 1024).collect().await.map_err(other)?;
        let code = body
            .trailers()
            .unwrap_or(&head.headers)
            .get("grpc-status")
            .and_then(|code| code.to_str().ok())
            .map(str::to_owned);
        match code.as_deref() {
            Some("0") if body.to_bytes() == SERVING => Ok(()),
            Some("0") => Err(other("service unhealthy (responded with \"NOT_SERVING\")")),
            Some(code) => Err(other(format!("health rpc probe failed with gRPC status {code}"))),
            None => Err(other("the answer was not gRPC")),
        }
    };
    drive(connection, exchange).await
}

fn health_request(service: &str) -> Vec<u8> {
    let mut message = vec![0x0a];
    let mut length = service.len();
    while length >= 0x80 {
        message.push(length as u8 | 0x80);
        length >>= 7;
    }
    message.push(length as u8);
    message.extend(service.as_bytes());
    [&[0], &(message.len() as u32).to_be_bytes()[..], &message].concat()
}

async fn encrypt(stream: TcpStream) -> Result<impl AsyncRead + AsyncWrite + Unpin, Failure> {
    let config = rustls::ClientConfig::builder_with_provider(crate::tls::provider())
        .with_safe_default_protocol_versions()
        .map_err(other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(AnyCertificate))
        .with_no_client_auth();
    let name = ServerName::from(stream.peer_addr().map_err(other)?.ip());
    tokio_rustls::TlsConnector::from(Arc::new(config)).connect(name, stream).await.map_err(other)
}

/// A probe asks whether a server answers, not who it is.
#[derive(Debug)]
struct AnyCertificate;

type Checked<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Checked<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        crate::tls::provider().signature_verification_algorithms.supported_schemes()
    }
}
