//! Kinds that are questions and are never stored: who am I, may I, whose token is this, and may I have a token.

use http::{Method, StatusCode};
use jiff::SignedDuration;

use super::caller::{Caller, Rights};
use super::reply::{self, Reply};
use super::request::Request;
use super::route::Address;
use super::status::invalid_option;
use super::{Api, Target};
use crate::object::{Map, Value, time};
use crate::store::{Refusal, ServiceAccount};

const AUTHENTICATION: &str = "authentication.k8s.io/v1";
const AUTHORIZATION: &str = "authorization.k8s.io/v1";
const USUAL_TOKEN_SECONDS: i64 = 3600;

pub struct Review {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    /// The status that answers a spec.
    answer: fn(&Api, &Caller, &Value) -> Value,
}

pub const ALL: &[Review] = &[
    Review {
        api_version: AUTHENTICATION,
        kind: "SelfSubjectReview",
        plural: "selfsubjectreviews",
        answer: |_, caller, _| value!({ "userInfo": caller.describe() }),
    },
    Review {
        api_version: AUTHENTICATION,
        kind: "TokenReview",
        plural: "tokenreviews",
        answer: |api, _, spec| match api.holder_of(spec["token"].str()) {
            Some(holder) => value!({ "authenticated": true, "user": holder.describe() }),
            None => value!({ "authenticated": false }),
        },
    },
    Review {
        api_version: AUTHORIZATION,
        kind: "SelfSubjectAccessReview",
        plural: "selfsubjectaccessreviews",
        answer: |_, caller, spec| verdict(caller.rights, spec),
    },
    Review {
        api_version: AUTHORIZATION,
        kind: "SelfSubjectRulesReview",
        plural: "selfsubjectrulesreviews",
        answer: |api, caller, _| rules(api, caller.rights),
    },
    Review {
        api_version: AUTHORIZATION,
        kind: "SubjectAccessReview",
        plural: "subjectaccessreviews",
        answer: |api, _, spec| verdict(api.rights_of(spec["user"].str()), spec),
    },
];

pub fn at(address: &Address) -> Option<&'static Review> {
    ALL.iter().find(|review| review.plural == address.plural && review.api_version == address.api_version)
}

fn verdict(rights: Rights, spec: &Value) -> Value {
    let asked = &spec["resourceAttributes"];
    let verb = if asked.is_null() { &spec["nonResourceAttributes"]["verb"] } else { &asked["verb"] };
    let only_reads = matches!(verb.str(), "get" | "list" | "watch") && asked["resource"] != "*";
    value!({ "allowed": rights.allow(only_reads, asked["resource"].str(), asked["subresource"].str()) })
}

fn rules(api: &Api, rights: Rights) -> Value {
    let (resources, others) = match rights {
        Rights::None => (value!([]), value!([])),
        Rights::Read => {
            let kinds = api.store.kinds().stored().into_iter().filter(|kind| rights.allow(true, &kind.plural, ""));
            let verbs = value!(["get", "list", "watch"]);
            let rules =
                kinds.map(|kind| value!({ "verbs": &verbs, "apiGroups": [kind.group()], "resources": [&kind.plural] }));
            (rules.collect(), value!([{ "verbs": ["get"], "nonResourceURLs": ["*"] }]))
        }
        Rights::Full => (
            value!([{ "verbs": ["*"], "apiGroups": ["*"], "resources": ["*"] }]),
            value!([{ "verbs": ["*"], "nonResourceURLs": ["*"] }]),
        ),
    };
    value!({ "resourceRules": resources, "nonResourceRules": others, "incomplete": false })
}

fn answered(mut question: Map, api_version: &str, kind: &str, status: Value) -> Reply {
    question.set("apiVersion", api_version);
    question.set("kind", kind);
    question.set("status", status);
    reply::with_code(StatusCode::CREATED, reply::json(&question))
}

impl Api {
    pub(super) fn review(&self, review: &Review, caller: &Caller, request: &Request) -> Result<Reply, Refusal> {
        if request.method != Method::POST {
            return Err(request.wrong_method());
        }
        if caller.rights != Rights::Full && !review.kind.starts_with("Self") {
            return Err(caller.forbidden());
        }
        let question = request.object()?;
        let status = (review.answer)(self, caller, &question["spec"]);
        Ok(answered(question, review.api_version, review.kind, status))
    }

    pub(super) fn issue_token(&self, target: &Target, request: &Request) -> Result<Reply, Refusal> {
        let (mut question, stored) = (request.object()?, self.find(target)?);
        let seconds = question["spec"]["expirationSeconds"].as_int().unwrap_or(USUAL_TOKEN_SECONDS);
        if !(600..=1 << 32).contains(&seconds) {
            return Err(invalid_option("spec.expirationSeconds", "must be from 600 to 2^32"));
        }
        let end = self.store.now() + SignedDuration::from_secs(seconds);
        let account = ServiceAccount {
            namespace: stored.namespace().into(),
            name: stored.name().into(),
            uid: stored.uid().into(),
        };
        let token = self.store.tokens().issue_until(&account, Some(end));
        question.child("spec").set("expirationSeconds", seconds);
        question.child("spec").set_default("audiences", value!(["setpoint.local"]));
        let status = value!({ "token": token, "expirationTimestamp": time::format(end) });
        Ok(answered(question, AUTHENTICATION, "TokenRequest", status))
    }
}
