//! Making and reading X.509 certificates. They are here, and not in the library, because a new one is dated by the clock.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, CidrSubnet, DnType, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, NameConstraints,
};
use rhai::plugin::*;
use ring::digest::{SHA256, digest};
use x509_parser::prelude::{GeneralName, Pem, X509Name};

use super::effects::perform;
use crate::object::{Map, Value, hex};
use crate::script::effect::{AcmeStep, Effect};
use crate::script::options::{self, Type};
use crate::script::pass;
use crate::script::value::{ScriptResult, to_duration, to_dynamic};

const DEFAULT_LIFETIME: i64 = 90 * 86_400;
/// For a client whose clock is behind.
const BACKDATED: i64 = 60;
const MOST_NAMES: usize = 1000;

fn described(pem: &str) -> Option<Value> {
    let block =
        Pem::iter_from_buffer(pem.as_bytes()).map_while(Result::ok).find(|block| block.label == "CERTIFICATE")?;
    let certificate = block.parse_x509().ok()?;
    let spelt = |name: &GeneralName| match name {
        GeneralName::DNSName(name) | GeneralName::URI(name) | GeneralName::RFC822Name(name) => Some(name.to_string()),
        GeneralName::IPAddress(bytes) => match <[u8; 4]>::try_from(*bytes) {
            Ok(bytes) => Some(Ipv4Addr::from(bytes).to_string()),
            Err(_) => Some(Ipv6Addr::from(<[u8; 16]>::try_from(*bytes).ok()?).to_string()),
        },
        _ => None,
    };
    let alternatives = certificate.subject_alternative_name().ok()?;
    let names: Vec<String> = alternatives.iter().flat_map(|it| &it.value.general_names).filter_map(spelt).collect();
    let common = |name: &X509Name| {
        name.iter_common_name().find_map(|it| it.as_str().ok()).map_or_else(|| name.to_string(), String::from)
    };
    Some(value!({
        "authority": certificate.is_ca(), "issuer": common(certificate.issuer()), "subject": common(certificate.subject()), "names": names,
        "not_after": certificate.validity().not_after.timestamp(), "not_before": certificate.validity().not_before.timestamp(),
        "sha256": hex(digest(&SHA256, &block.contents).as_ref()),
    }))
}

/// `valid` is from when and until when, in seconds since 1970.
fn made(options: &Map, valid: [i64; 2]) -> Result<Value, Box<dyn std::error::Error>> {
    let names: Vec<String> = options["names"].items().iter().map(|name| name.str().to_owned()).collect();
    let subject = options["subject"].as_str().or(names.first().map(String::as_str));
    let subject = subject
        .filter(|_| names.len() <= MOST_NAMES)
        .ok_or(format!("give a `subject`, or up to {MOST_NAMES} `names`"))?;
    let mut params = CertificateParams::new(names.clone())?;
    params.distinguished_name.push(DnType::CommonName, subject);
    [params.not_before, params.not_after] =
        valid.map(|at| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(at.max(0) as u64));
    params.use_authority_key_identifier_extension = true;
    if options["authority"].is_true() {
        (params.is_ca, params.key_usages) =
            (IsCa::Ca(BasicConstraints::Unconstrained), vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign]);
    } else {
        (params.is_ca, params.key_usages) = (IsCa::ExplicitNoCa, vec![KeyUsagePurpose::DigitalSignature]);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    }
    if let Some(domain) = options["within"].as_str() {
        let any_address =
            [CidrSubnet::V4([0; 4], [0; 4]), CidrSubnet::V6([0; 16], [0; 16])].map(GeneralSubtree::IpAddress);
        let permitted_subtrees = vec![GeneralSubtree::DnsName(domain.into())];
        params.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: any_address.into() });
    }
    let (key, issuer) = (KeyPair::generate()?, &options["issuer"]);
    let certificate = if issuer.is_null() {
        params.self_signed(&key)?
    } else {
        if described(issuer["certificate"].str()).is_none_or(|it| !it["authority"].is_true()) {
            return Err("`issuer.certificate` is not that of an authority".into());
        }
        let its_key =
            KeyPair::from_pem(issuer["key"].str()).map_err(|_| "`issuer.key` is not a private key in PKCS #8 PEM")?;
        params.signed_by(&key, &Issuer::from_ca_cert_pem(issuer["certificate"].str(), its_key)?)?
    };
    Ok(value!({ "certificate": certificate.pem(), "key": key.serialize_pem() }))
}

fn acme(step: AcmeStep, options: &Dynamic, own: &[(&str, Type)]) -> ScriptResult<Dynamic> {
    let known = [&[("directory", Type::Text), ("ca", Type::Text)], own].concat();
    Ok(to_dynamic(&perform(Effect::Acme(step, options::read(options, &known, step.name())?), false)?))
}

#[export_module]
pub mod functions {
    /// Registers with an authority that speaks ACME, agreeing to its terms, and returns `#{ account }`: a secret text to keep.
    /// Options: `directory`, the authority's URL, whose origin must be in `effects.http`; `ca`, as for `http`; and `email`.
    /// This and the next two wait for up to two minutes. In a test `fake_http` answers them in `json`, and its request has
    /// the function's name as its `method` and the options as its `json`.
    #[rhai_fn(return_raw, volatile)]
    pub fn acme_account(options: Dynamic) -> ScriptResult<Dynamic> {
        acme(AcmeStep::Account, &options, &[("email", Type::Text)])
    }

    /// Orders a certificate, and returns `#{ order, challenges }`. Options: `directory`, `ca`, `account` and `names`.
    /// The front door answers the challenges once they are the `data` of a ConfigMap with the label
    /// `setpoint.local/acme-challenges: "true"`.
    #[rhai_fn(return_raw, volatile)]
    pub fn acme_order(options: Dynamic) -> ScriptResult<Dynamic> {
        acme(AcmeStep::Order, &options, &[("account", Type::Text), ("names", Type::Texts)])
    }

    /// Has the authority check an order's challenges, and returns `#{ certificate, key }` in PEM. Options: `directory`, `ca`,
    /// `account` and `order`.
    #[rhai_fn(return_raw, volatile)]
    pub fn acme_finish(options: Dynamic) -> ScriptResult<Dynamic> {
        acme(AcmeStep::Finish, &options, &[("account", Type::Text), ("order", Type::Text)])
    }

    /// Makes a P-256 key and a certificate for it, for servers and clients, and returns `#{ certificate, key }` in PEM.
    /// Each call gives another, so keep the first. Options: `names`, the hosts and addresses that it is for; `subject`
    /// (the first name unless given); `lifetime` (`"90d"` unless given); `authority: true` for one that signs others, with
    /// `within`, a domain, if it is to be trusted for no names but those; and `issuer`, such an authority's `#{ certificate, key }`. Without that it signs itself.
    #[rhai_fn(return_raw, volatile)]
    pub fn make_certificate(options: Dynamic) -> ScriptResult<Dynamic> {
        let known = [
            ("names", Type::Texts),
            ("subject", Type::Text),
            ("lifetime", Type::Varied),
            ("authority", Type::Flag),
            ("within", Type::Text),
            ("issuer", Type::Settings),
        ];
        let options = options::read(&options, &known, "make_certificate")?;
        let given =
            Some(&options["lifetime"]).filter(|it| !it.is_null()).map(|it| to_duration(&to_dynamic(it))).transpose()?;
        let lifetime = given.map_or(DEFAULT_LIFETIME, |it| it.as_secs());
        if lifetime < 1 {
            return Err("a certificate's `lifetime` is at least a second".into());
        }
        let now = pass::with(|pass| Ok(pass.store.now().as_second()))?;
        let made = made(&options, [now - BACKDATED, now + lifetime])
            .map_err(|error| format!("can't make a certificate: {error}"))?;
        Ok(to_dynamic(&made))
    }

    /// What the first certificate in a PEM text says: `#{ subject, issuer, names, not_before, not_after, authority, sha256 }`,
    /// with times as `now` gives them. No signature is checked.
    #[rhai_fn(return_raw)]
    pub fn read_certificate(pem: &str) -> ScriptResult<Dynamic> {
        Ok(to_dynamic(
            &described(pem).ok_or("the text holds no certificate in PEM; a Secret's needs `from_base64` first")?,
        ))
    }
}
