//! What makes one state folder differ from every other: its loopback range and the key that signs its tokens.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ipnet::Ipv4Net;
use jiff::Timestamp;
use ring::hmac;

use crate::object::{Str, Value, json};

pub(super) const NOTES: &str = "identity";

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Network {
    pub pods: Ipv4Net,
    pub services: Ipv4Net,
}

impl Network {
    /// Two neighbouring ranges on loopback.
    pub fn random(random: &mut fastrand::Rng) -> Self {
        let (block, half) = (random.u8(2..255), random.u8(0..2) * 128);
        let quarter = |start| Ipv4Net::new_assert(Ipv4Addr::new(127, block, start, 0), 18);
        Self { pods: quarter(half), services: quarter(half + 64) }
    }

    /// `note` gives the notes of `as_notes` by their keys.
    pub(super) fn saved<'a>(note: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        Some(Self { pods: note("pods")?.parse().ok()?, services: note("services")?.parse().ok()? })
    }

    pub(super) fn as_notes(self) -> [(&'static str, String); 2] {
        [("pods", self.pods.to_string()), ("services", self.services.to_string())]
    }
}

/// The ServiceAccount that a token stands for.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct ServiceAccount {
    pub namespace: Str,
    pub name: Str,
    pub uid: Str,
}

/// Signs and checks ServiceAccount tokens, which are JWTs. One lasts as long as the account with its uid.
pub struct Tokens(hmac::Key);

pub(super) struct Identity {
    pub network: Network,
    /// The key that signs tokens.
    secret: String,
}

pub(super) fn entropy() -> u64 {
    getrandom::u64().expect("the system gives random numbers")
}

impl Identity {
    pub fn load_or_make(notes: Option<&BTreeMap<Str, Value>>, random: &mut fastrand::Rng) -> Self {
        let saved = |key: &str| notes?.get(key)?.as_str();
        let network = Network::saved(saved).unwrap_or_else(|| Network::random(random));
        let fresh = || (0..4).map(|_| format!("{:016x}", entropy())).collect();
        Self { network, secret: saved("token-key").map_or_else(fresh, str::to_owned) }
    }

    /// What `load_or_make` reads back.
    pub fn as_notes(&self) -> [(&'static str, String); 3] {
        let [pods, services] = self.network.as_notes();
        [pods, services, ("token-key", self.secret.clone())]
    }

    pub fn tokens(&self) -> Tokens {
        Tokens(hmac::Key::new(hmac::HMAC_SHA256, self.secret.as_bytes()))
    }
}

impl Tokens {
    pub fn issue(&self, account: &ServiceAccount) -> String {
        self.issue_until(account, None)
    }

    pub fn issue_until(&self, account: &ServiceAccount, end: Option<Timestamp>) -> String {
        let ServiceAccount { namespace, name, uid } = account;
        let mut claims = value!({
            "iss": "setpoint.local",
            "sub": format!("system:serviceaccount:{namespace}:{name}"),
            "kubernetes.io": { "namespace": namespace, "serviceaccount": { "name": name, "uid": uid } },
        });
        claims.map_mut().set_or_remove("exp", end.map(|end| end.as_second()));
        let signed = [r#"{"alg":"HS256","typ":"JWT"}"#, &claims.to_string()].map(|part| BASE64.encode(part)).join(".");
        format!("{signed}.{}", BASE64.encode(hmac::sign(&self.0, signed.as_bytes())))
    }

    /// The caller checks that the account still exists under that uid.
    pub fn verify(&self, token: &str, now: Timestamp) -> Option<ServiceAccount> {
        let (signed, signature) = token.rsplit_once('.')?;
        hmac::verify(&self.0, signed.as_bytes(), &BASE64.decode(signature).ok()?).ok()?;
        let claims = json::parse(&BASE64.decode(signed.split_once('.')?.1).ok()?).ok()?;
        if claims["exp"].as_int().is_some_and(|end| end <= now.as_second()) {
            return None;
        }
        let (namespace, account) = (&claims["kubernetes.io"]["namespace"], &claims["kubernetes.io"]["serviceaccount"]);
        Some(ServiceAccount { namespace: namespace.text(), name: account["name"].text(), uid: account["uid"].text() })
    }
}
