//! The HTTP and gRPC requests of probes and hooks.

use std::sync::Arc;

use bytes::Bytes;
use http::header::LOCATION;
use http::response::Parts;
use http::{Request, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::action::{Failure, dial, other};
use super::supervisor::Supervisor;
use crate::object::Value;

const MOST_REQUESTS: usize = 10;

/// The status of the last reply. Redirects are followed for as long as they stay on the host.
pub async fn get(of: Supervisor<'_>, settings: &Value) -> Result<u16, Failure> {
    let mut settings = settings.clone();
    for _ in 0..MOST_REQUESTS {
        let (reply, address) = get_once(of, &settings).await?;
        let status = reply.status.as_u16();
        let location = reply.headers.get(LOCATION).filter(|_| matches!(status, 301..=303 | 307 | 308));
        match location.and_then(|location| redirected(&settings, &address, location.to_str().ok()?)) {
            Some(next) => settings = next,
            None => return Ok(status),
        }
    }
    Err(other(format!("stopped after {MOST_REQUESTS} redirects")))
}

/// The settings for the request that a redirect asks for, unless it leads to another host than that of `address`.
fn redirected(settings: &Value, address: &str, location: &str) -> Option<Value> {
    let (mut next, location) = (settings.clone(), location.split('#').next()?);
    let (scheme, path) = (settings["scheme"].str(), settings["path"].str().split('?').next()?);
    let absolute = match location.chars().next()? {
        '/' if location.starts_with("//") => format!("{scheme}:{location}"),
        '/' => format!("{scheme}://{address}{location}"),
        '?' => format!("{scheme}://{address}/{}{location}", path.trim_start_matches('/')),
        _ if location.split(['/', '?']).next()?.contains(':') => location.into(),
        _ => format!(
            "{scheme}://{address}/{}{location}",
            path[..path.rfind('/').map_or(0, |at| at + 1)].trim_start_matches('/')
        ),
    };
    let (target, (host, port)) = (absolute.parse::<Uri>().ok()?, address.rsplit_once(':')?);
    let scheme = target.scheme_str()?.to_ascii_uppercase();
    let target_port = target.port_u16().unwrap_or(if scheme == "HTTPS" { 443 } else { 80 });
    // The address has the real port, which may not be the declared one.
    if target_port.to_string() != port {
        next.map_mut().set("port", i64::from(target_port));
    }
    next.map_mut().set("scheme", scheme);
    next.map_mut().set(
        "path",
        [without_dots(target.path())].into_iter().chain(target.query().map(String::from)).collect::<Vec<_>>().join("?"),
    );
    (target.host()? == host).then_some(next)
}

/// `/a/./b/../c` as `/a/c`.
fn without_dots(path: &str) -> String {
    let mut kept = Vec::new();
    for part in path.split('/').skip(1) {
        match part {
            "." => {}
            ".." => _ = kept.pop(),
            _ => kept.push(part),
        }
    }
    format!("/{}", kept.join("/"))
}

/// The reply, and the address that it came from.
async fn get_once(of: Supervisor<'_>, settings: &Value) -> Result<(Parts, String), Failure> {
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
    let reply = match settings["scheme"].str() {
        "HTTPS" => reply_to(request, encrypt(stream).await?).await,
        _ => reply_to(request, stream).await,
    };
    Ok((reply.map_err(other)?, address))
}

async fn reply_to(request: Request<Full<Bytes>>, stream: impl AsyncRead + AsyncWrite + Unpin) -> hyper::Result<Parts> {
    let (mut sender, connection) =
        hyper::client::conn::http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(stream)).await?;
    let exchange = async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        // Hanging up before a short answer is complete would fill the server's log with broken pipes.
        let _ =
            tokio::time::timeout(std::time::Duration::from_millis(200), Limited::new(body, 10 * 1024).collect()).await;
        Ok(head)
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
pub async fn check_health(of: Supervisor<'_>, settings: &Value) -> Result<(), Failure> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_is_followed_on_the_same_host_only() {
        let settings = value!({ "scheme": "HTTP", "port": "http", "path": "/a/b?c" });
        for (location, expected) in [
            ("/d?e#f", Some(r#"HTTP "http" /d?e"#)),
            ("d/", Some(r#"HTTP "http" /a/d/"#)),
            ("../d", Some(r#"HTTP "http" /d"#)),
            ("?e", Some(r#"HTTP "http" /a/b?e"#)),
            ("//127.1.0.1:81/d", Some("HTTP 81 /d")),
            ("https://127.1.0.1", Some("HTTPS 443 /")),
            ("http://example.test:8080/", None),
            ("", None),
        ] {
            let next = redirected(&settings, "127.1.0.1:8080", location);
            let said = next.map(|next| format!("{} {} {}", next["scheme"].str(), next["port"], next["path"].str()));
            assert_eq!(said.as_deref(), expected, "{location}");
        }
    }
}
