//! From Ingresses to the door's table, and what the door tells them: its address, and what it can't serve.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Scheme;
use super::certificates::KeyCache;
use super::table::{Destination, Rule, Table};
use super::upstream::Upstream;
use crate::object::{KindId, Object, Str, Uid, Value};
use crate::proxy::route::Backend;
use crate::proxy::routes::RoutingTable;
use crate::proxy::{Proxy, WRITER, slices_of};
use crate::store::{Change, Query, Store, Subresource};

/// In an IngressClass's `spec.controller`.
const CONTROLLER: &str = "setpoint.local/ingress";
/// Needs no IngressClass.
const OWN_CLASS: &str = "setpoint";
const REDIRECT_ANNOTATION: &str = "setpoint.local/redirect-to-https";

pub fn concerns_the_door(change: &Change) -> bool {
    match change.key.kind {
        KindId::SECRET => change.old.iter().chain(&change.new).any(|secret| !secret["data"]["tls.crt"].is_null()),
        kind => kind == KindId::INGRESS && change.writer != WRITER || kind == KindId::INGRESS_CLASS,
    }
}

/// What lasts from one table to the next.
#[derive(Default)]
pub struct Ingresses {
    /// By Pod, or by address, and port. Each has its idle connections.
    upstreams: HashMap<(Uid, Option<SocketAddr>, u16), Arc<Upstream>>,
    keys: KeyCache,
    /// The warnings that still hold, each of which is recorded once.
    told: HashSet<(Uid, String)>,
}

/// The making of one table.
struct Draft<'a> {
    store: &'a Store,
    routing: &'a RoutingTable<'a>,
    last: Ingresses,
    next: Ingresses,
    table: Table,
    /// Each with its reason.
    warnings: Vec<(Object, &'static str, String)>,
}

impl Ingresses {
    pub fn sync(&mut self, proxy: &Proxy, routing: &RoutingTable<'_>) {
        let (store, door) = (&proxy.store, &proxy.door);
        let (mut all, classes) =
            (store.list(&Query::all(KindId::INGRESS)), store.list(&Query::all(KindId::INGRESS_CLASS)));
        // Of two that ask for the same, the older has it.
        all.sort_by_key(|ingress| ingress.metadata()["creationTimestamp"].text());
        let (last, next, table, warnings) = (std::mem::take(self), Self::default(), Table::default(), Vec::new());
        let mut draft = Draft { store, routing, last, next, table, warnings };
        let (own, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|ingress| draft.is_own(ingress, &classes));
        own.iter().for_each(|ingress| draft.add(ingress));

        let mut addresses = Vec::new();
        for ingress in &own {
            let schemes =
                [Scheme::Http].into_iter().chain((!ingress["spec"]["tls"].is_empty()).then_some(Scheme::Https));
            let opened: Result<Vec<_>, _> = schemes.map(|scheme| door.open(proxy, scheme)).collect();
            let opened = opened.unwrap_or_else(|error| {
                draft.warn(ingress, "PortInUse", error.to_string());
                Vec::new()
            });
            draft.table.secure_port = opened.get(1).map_or(draft.table.secure_port, SocketAddr::port);
            addresses.push(opened);
        }
        let Draft { last, mut next, table, warnings, .. } = draft;
        door.table.send_replace(Some(Arc::new(table)));
        own.iter().zip(addresses).for_each(|(ingress, addresses)| set_address(proxy, ingress, &addresses));
        others.iter().filter(|ingress| has_own_address(ingress)).for_each(|ingress| set_address(proxy, ingress, &[]));
        for (ingress, reason, message) in warnings {
            let warning = (ingress.metadata()["uid"].text(), message);
            if !last.told.contains(&warning) && !next.told.contains(&warning) {
                proxy.warn(&ingress, reason, &warning.1);
            }
            next.told.insert(warning);
        }
        *self = next;
    }
}

/// Other controllers give no ports.
fn has_own_address(ingress: &Object) -> bool {
    !ingress["status"]["loadBalancer"]["ingress"][0]["ports"].is_empty()
}

/// The first of `addresses` is for HTTP, and the second for HTTPS.
fn set_address(proxy: &Proxy, ingress: &Object, addresses: &[SocketAddr]) {
    let ports: Value = addresses.iter().map(|address| value!({ "port": address.port(), "protocol": "TCP" })).collect();
    let ip = addresses
        .first()
        .map(SocketAddr::ip)
        .map(|ip| if ip.is_unspecified() { proxy.node_address.into() } else { ip });
    let wanted = ip.map_or(value!({}), |ip| value!({ "ingress": [{ "ip": ip.to_string(), "ports": ports }] }));
    let held = &ingress["status"]["loadBalancer"];
    if *held != wanted && (held["ingress"].is_empty() || has_own_address(ingress)) {
        let set = |ingress: &mut Object| ingress.set_at(&["status", "loadBalancer"], wanted.clone());
        _ = proxy.store.update(&ingress.key(KindId::INGRESS), Subresource::Status, WRITER, set);
    }
}

impl Draft<'_> {
    fn warn(&mut self, ingress: &Object, reason: &'static str, message: String) {
        self.warnings.push((ingress.clone(), reason, message));
    }

    fn is_own(&mut self, ingress: &Object, classes: &[Object]) -> bool {
        let is_default =
            |class: &&Object| class.annotation("ingressclass.kubernetes.io/is-default-class") == Some("true");
        let named = ingress["spec"]["ingressClassName"].as_str().or(ingress.annotation("kubernetes.io/ingress.class"));
        let class = classes.iter().find(|class| named.map_or(is_default(class), |name| class.name() == name));
        if let (None, Some(name)) = (class, named.filter(|name| *name != OWN_CLASS)) {
            let message = format!(
                "There is no IngressClass {name}. For Setpoint to serve this, name the class {OWN_CLASS}, or none"
            );
            self.warn(ingress, "OtherClass", message);
            return false;
        }
        class.is_none_or(|class| class["spec"]["controller"] == CONTROLLER)
    }

    fn add(&mut self, ingress: &Object) {
        let spec = &ingress["spec"];
        self.add_certificates(ingress);
        for rule in spec["rules"].items() {
            let host = rule["host"].str();
            for path in rule["http"]["paths"].items() {
                let (destination, is_exact) =
                    (self.destination(ingress, &path["backend"]), path["pathType"] == "Exact");
                if !self.table.add(host, Rule::new(path["path"].str(), is_exact, destination)) {
                    self.warn(
                        ingress,
                        "PathTaken",
                        format!("An earlier rule has {host}{} already", path["path"].str()),
                    );
                }
            }
            if !spec["defaultBackend"].is_null() {
                let fallback = self.destination(ingress, &spec["defaultBackend"]);
                self.table.add_fallback(Some(host), fallback);
            }
        }
        if !spec["defaultBackend"].is_null() {
            let fallback = self.destination(ingress, &spec["defaultBackend"]);
            self.table.add_fallback(None, fallback);
        }
        let annotations = ingress.metadata()["annotations"].entries().iter().map(|(key, _)| key);
        for key in
            annotations.filter(|key| key.contains("ingress.kubernetes.io/") || key.starts_with("cert-manager.io/"))
        {
            self.warn(
                ingress,
                "NotSupported",
                format!("The annotation {key} is another controller's, and has no effect"),
            );
        }
    }

    fn add_certificates(&mut self, ingress: &Object) {
        for entry in ingress["spec"]["tls"].items() {
            // ingress-tls.rhai makes the Secret of this name.
            let name = entry["secretName"].as_str().map_or_else(|| format!("{}-tls", ingress.name()), String::from);
            // It may be on its way, and what makes it says so if it fails.
            let is_awaited =
                self.store.find(KindId::new("setpoint.local", "Certificate"), ingress.namespace(), &name).is_some();
            let Some(secret) = self.store.find(KindId::SECRET, ingress.namespace(), &name) else {
                if !is_awaited && !entry["secretName"].is_null() {
                    self.warn(
                        ingress,
                        "NoCertificate",
                        format!("There is no Secret {name}; add it, or a Certificate of that name"),
                    );
                }
                continue;
            };
            let (key, fault) = self.next.keys.load(&secret, &self.last.keys);
            if let Some(why) = fault {
                self.warn(ingress, "BadCertificate", format!("The Secret {name} can't be used: {why}"));
            }
            let of_rules = || {
                ingress["spec"]["rules"]
                    .items()
                    .iter()
                    .map(|rule| rule["host"].text())
                    .chain([Str::default()])
                    .collect()
            };
            let hosts: Vec<Str> = if entry["hosts"].is_empty() {
                of_rules()
            } else {
                entry["hosts"].items().iter().map(Value::text).collect()
            };
            key.iter().for_each(|key| hosts.iter().for_each(|host| self.table.add_certificate(host, key)));
        }
    }

    fn destination(&mut self, ingress: &Object, backend: &Value) -> Arc<Destination> {
        let backends = self.backends(ingress.namespace(), &backend["service"]).unwrap_or_else(|why| {
            self.warn(ingress, "NoBackend", why);
            Vec::new()
        });
        let upstream = |backend: Backend| {
            let key = match &backend {
                Backend::Pod(pod, port) => (pod.uid.clone(), None, *port),
                Backend::Address(address) => (Uid::default(), Some(*address), 0),
            };
            let known = self.last.upstreams.get(&key).cloned();
            self.next.upstreams.entry(key).or_insert_with(|| known.unwrap_or_else(|| Upstream::new(backend))).clone()
        };
        let upstreams = backends.into_iter().map(upstream).collect();
        let redirects = ingress.annotation(REDIRECT_ANNOTATION) == Some("true");
        Arc::new(Destination::new(backend["service"]["name"].text(), upstreams, redirects))
    }

    fn backends(&self, namespace: &str, wanted: &Value) -> Result<Vec<Backend>, String> {
        let name = wanted["name"].as_str().ok_or("A backend must be a Service")?;
        let service = self.store.find(KindId::SERVICE, namespace, name).ok_or(format!("There is no Service {name}"))?;
        let (by_name, number) = (&wanted["port"]["name"], &wanted["port"]["number"]);
        let is_meant =
            |port: &&Value| if number.is_null() { port["name"] == *by_name } else { port["port"] == *number };
        let port = service["spec"]["ports"].items().iter().filter(|port| port["protocol"] == "TCP").find(is_meant);
        match (service["spec"]["externalName"].as_str(), port.map_or(number, |port| &port["port"]).as_int()) {
            (Some("localhost"), Some(number)) => {
                Ok(vec![Backend::Address((Ipv4Addr::LOCALHOST, number as u16).into())])
            }
            (Some(_), _) => Err(format!("The Service {name} has an externalName, and only localhost is served")),
            (None, _) => {
                let port = port.ok_or(format!(
                    "The Service {name} has no port {}",
                    if number.is_null() { by_name } else { number }
                ))?;
                Ok(self.routing.backends(&slices_of(self.store, &service), port))
            }
        }
    }
}
