//! Which Service a host and a path lead to, and which certificate a host has.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;
use rustls::sign::CertifiedKey;

use super::upstream::Upstream;
use crate::object::Str;

#[derive(Default)]
pub struct Table {
    sites: ByHost<Site>,
    /// For a request that no rule takes.
    fallback: Option<Arc<Destination>>,
    certificates: ByHost<Arc<CertifiedKey>>,
    pub secure_port: u16,
}

#[derive(Default)]
struct Site {
    /// In the order in which they are tried.
    rules: Vec<Rule>,
    fallback: Option<Arc<Destination>>,
}

pub struct Rule {
    /// Unless it is exact, without a slash at its end.
    path: String,
    is_exact: bool,
    destination: Arc<Destination>,
}

pub struct Destination {
    pub service: Str,
    upstreams: Vec<Arc<Upstream>>,
    turn: AtomicUsize,
    /// From HTTP to HTTPS, once the host has a certificate.
    pub redirects: bool,
}

/// Keyed by a host's name, by `*.` and its parent's, or by nothing for all hosts.
struct ByHost<T> {
    exact: HashMap<String, T>,
    /// By the parent's name.
    wildcards: HashMap<String, T>,
}

impl<T> Default for ByHost<T> {
    fn default() -> Self {
        Self { exact: HashMap::default(), wildcards: HashMap::default() }
    }
}

impl<T> ByHost<T> {
    fn entry(&mut self, host: &str, make: impl FnOnce() -> T) -> &mut T {
        let (map, key) =
            host.strip_prefix("*.").map_or((&mut self.exact, host), |parent| (&mut self.wildcards, parent));
        map.entry(key.into()).or_insert_with(make)
    }

    /// A wildcard stands for one label.
    fn find(&self, host: &str) -> Option<&T> {
        let by_wildcard = || self.wildcards.get(host.split_once('.').filter(|(label, _)| !label.is_empty())?.1);
        self.exact.get(host).or_else(by_wildcard).or_else(|| self.exact.get(""))
    }
}

impl Rule {
    pub fn new(path: &str, is_exact: bool, destination: Arc<Destination>) -> Self {
        Self { path: if is_exact { path } else { path.trim_end_matches('/') }.into(), is_exact, destination }
    }

    /// A prefix goes by whole steps: `/api` takes `/api/x`, and not `/apix`.
    fn takes(&self, path: &str) -> bool {
        path.strip_prefix(self.path.as_str())
            .is_some_and(|rest| rest.is_empty() || !self.is_exact && rest.starts_with('/'))
    }
}

impl Destination {
    pub fn new(service: Str, upstreams: Vec<Arc<Upstream>>, redirects: bool) -> Self {
        // Tables come and go, so a fixed start would favour the first Pod.
        Self { service, upstreams, turn: fastrand::usize(..1 << 16).into(), redirects }
    }

    /// The upstreams to try for a request, best first.
    pub fn in_turn(&self) -> impl Iterator<Item = &Arc<Upstream>> {
        let first =
            if self.upstreams.len() > 1 { self.turn.fetch_add(1, Ordering::Relaxed) % self.upstreams.len() } else { 0 };
        self.upstreams[first..].iter().chain(&self.upstreams[..first])
    }
}

impl Table {
    /// Returns false if an earlier rule has the same host and path.
    pub fn add(&mut self, host: &str, rule: Rule) -> bool {
        let rules = &mut self.sites.entry(host, Site::default).rules;
        fn rank(rule: &Rule) -> Reverse<(usize, bool, &str)> {
            Reverse((rule.path.len(), rule.is_exact, &rule.path))
        }
        let place = rules.binary_search_by_key(&rank(&rule), rank);
        place.map_err(|place| rules.insert(place, rule)).is_err()
    }

    pub fn add_fallback(&mut self, host: Option<&str>, destination: Arc<Destination>) {
        host.map_or(&mut self.fallback, |host| &mut self.sites.entry(host, Site::default).fallback)
            .get_or_insert(destination);
    }

    pub fn add_certificate(&mut self, host: &str, key: &Arc<CertifiedKey>) {
        self.certificates.entry(host, || key.clone());
    }

    /// `host` is in lower case, with no port.
    pub fn destination(&self, host: &str, path: &str) -> Option<&Arc<Destination>> {
        let of_site = self.sites.find(host).and_then(|site| {
            site.rules.iter().find(|rule| rule.takes(path)).map(|rule| &rule.destination).or(site.fallback.as_ref())
        });
        of_site.or(self.fallback.as_ref())
    }

    pub fn certificate(&self, host: &str) -> Option<&Arc<CertifiedKey>> {
        self.certificates.find(host)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_host_and_then_the_longest_path_wins() {
        let (mut table, to) =
            (Table::default(), |name: &str| Arc::new(Destination::new(name.into(), Vec::new(), false)));
        for (host, path, is_exact, name) in [
            ("a.test", "/", false, "root"),
            ("a.test", "/api/", false, "api"),
            ("a.test", "/api", true, "exact"),
            ("a.test", "/api/v2", false, "v2"),
            ("*.a.test", "/x", false, "wild"),
            ("", "/any", false, "any"),
        ] {
            assert!(table.add(host, Rule::new(path, is_exact, to(name))));
        }
        assert!(!table.add("a.test", Rule::new("/api", false, to("again"))));
        table.add_fallback(None, to("fallback"));
        for (host, path, name) in [
            ("a.test", "/apix", "root"),
            ("a.test", "/API", "root"),
            ("a.test", "/api", "exact"),
            ("a.test", "/api/", "api"),
            ("a.test", "/api/v2/x", "v2"),
            ("a.test", "/api/v22", "api"),
            ("b.a.test", "/x", "wild"),
            ("b.a.test", "/any", "fallback"),
            ("c.b.a.test", "/x", "fallback"),
            ("other", "/any/", "any"),
        ] {
            assert_eq!(table.destination(host, path).unwrap().service, name, "{host}{path}");
        }
    }
}
