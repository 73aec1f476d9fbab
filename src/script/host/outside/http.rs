//! A script's HTTP requests.

use std::sync::LazyLock;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use ureq::Proxy;
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};

use super::{read_bounded, set_output, text_of};
use crate::loopback::is_loopback;
use crate::object::{Map, Value};
use crate::script::effect::HttpRequest;

/// The system's, or Mozilla's where it has none, as in an empty container image.
static USUAL_AUTHORITIES: LazyLock<RootCerts> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs().certs;
    let own = found.iter().map(|der| Certificate::from_der(der).to_owned());
    if found.is_empty() { RootCerts::WebPki } else { own.into() }
});

pub fn send(request: &HttpRequest) -> Result<Value, String> {
    // A query may hold a key.
    let shown = request.url.split('?').next().unwrap_or_default();
    exchange(request).map_err(|error| {
        let message = format!("{} {shown} failed: {error}", request.method);
        if message.contains("UnknownIssuer") { message + "; give the server's authority as `ca`" } else { message }
    })
}

fn exchange(given: &HttpRequest) -> Result<Value, Box<dyn std::error::Error>> {
    let url: Uri = given.url.parse()?;
    let mut tls = TlsConfig::builder().unversioned_rustls_crypto_provider(crate::tls::provider());
    if !given.authorities.is_empty() {
        tls = tls.root_certs(authorities_in(&given.authorities)?);
    } else if url.scheme_str() == Some("https") {
        tls = tls.root_certs(USUAL_AUTHORITIES.clone());
    }
    let config = ureq::Agent::config_builder().tls_config(tls.build()).timeout_global(Some(given.timeout));
    let config = config.proxy(proxy_for(&url)?).allow_non_standard_methods(true);
    let agent = config.max_redirects(0).http_status_as_error(false).build().new_agent();

    let mut request = ureq::http::Request::builder().method(given.method.as_str()).uri(url);
    for (name, values) in &given.headers {
        for value in values.as_list().map_or(std::slice::from_ref(values), |values| values) {
            request = request.header(name.as_str(), text_of(value));
        }
    }
    let has_no_body = given.body.is_empty() && !matches!(given.method.as_str(), "POST" | "PUT" | "PATCH");
    let reply = if has_no_body { agent.run(request.body(())?) } else { agent.run(request.body(given.body.as_str())?) };
    let (head, body) = reply?.into_parts();

    let (mut joined, mut all) = (Map::new(), Map::new());
    for name in head.headers.keys() {
        let values =
            head.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
        let values: Vec<String> = values.collect();
        joined.set(name.as_str(), values.join(", "));
        all.set(name.as_str(), values);
    }
    let mut reply = map! { "all_headers": all, "headers": joined, "status": head.status.as_u16() };
    set_output(&mut reply, "body", "base64", &read_bounded(body.into_reader())?);
    Ok(reply.into())
}

fn authorities_in(pem: &str) -> Result<RootCerts, &'static str> {
    let certificate = |item| if let Ok(PemItem::Certificate(it)) = item { Some(it) } else { None };
    let found: Vec<_> = parse_pem(pem.as_bytes()).filter_map(certificate).collect();
    if found.is_empty() { Err("`ca` holds no certificate; it takes the text of a PEM file") } else { Ok(found.into()) }
}

/// As the usual variables say. No proxy could reach this machine's loopback addresses.
fn proxy_for(url: &Uri) -> Result<Option<Proxy>, String> {
    if is_loopback(url) || Matcher::from_env().intercept(url).is_none() {
        return Ok(None);
    }
    let own = format!("{}_proxy", url.scheme_str().unwrap_or_default());
    let names = [own.to_uppercase(), own, "ALL_PROXY".into(), "all_proxy".into()];
    let set = names.into_iter().find_map(|name| Some((std::env::var(&name).ok().filter(|it| !it.is_empty())?, name)));
    let usable = |(address, name): (String, String)| match Proxy::new(&address) {
        Ok(proxy) if !address.starts_with("socks") => Ok(proxy),
        _ => Err(format!("{name} must be the URL of an HTTP proxy")),
    };
    set.map(usable).transpose()
}
