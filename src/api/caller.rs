//! Who is asking, and what they may do.

use http::Method;

use super::Api;
use super::credentials::same_secret;
use super::request::Request;
use super::route::Route;
use crate::object::{KindId, Value};
use crate::store::{Reason, Refusal, ServiceAccount};

/// On a ServiceAccount: `read` or `full`.
const ACCESS: &str = "setpoint.local/api-access";

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Rights {
    None,
    /// Everything that changes nothing, reveals no Secret and reaches into no Pod.
    Read,
    Full,
}

#[derive(Clone)]
pub struct Caller {
    /// `None` for the holder of the kubeconfig's token.
    account: Option<ServiceAccount>,
    pub rights: Rights,
}

impl Api {
    pub(super) fn authenticate(&self, request: &Request) -> Result<Caller, Refusal> {
        let credential = request.header("authorization").split_once(' ');
        let token =
            credential.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let caller = token.and_then(|token| self.holder_of(token));
        let caller = caller.ok_or_else(|| Refusal::new(Reason::Unauthorized, "Unauthorized"))?;
        // To ignore it would let a request through that its sender means to see refused.
        if !request.header("impersonate-user").is_empty() {
            let message = "Setpoint has no impersonation; use a token from `kubectl create token` instead of --as";
            return Err(Refusal::new(Reason::Forbidden, message));
        }
        Ok(caller)
    }

    pub(super) fn holder_of(&self, token: &str) -> Option<Caller> {
        if same_secret(token, &self.token) {
            return Some(Caller { account: None, rights: Rights::Full });
        }
        let account = self.store.tokens().verify(token, self.store.now())?;
        let stored = self.store.find(KindId::SERVICE_ACCOUNT, &account.namespace, &account.name)?;
        let rights = Rights::granted_by(stored.annotation(ACCESS));
        (account.uid == stored.uid()).then_some(Caller { account: Some(account), rights })
    }

    /// The rights of a user as a review names one.
    pub(super) fn rights_of(&self, user: &str) -> Rights {
        match user.strip_prefix("system:serviceaccount:").and_then(|account| account.split_once(':')) {
            Some((namespace, name)) => {
                let account = self.store.find(KindId::SERVICE_ACCOUNT, namespace, name);
                Rights::granted_by(account.as_ref().and_then(|account| account.annotation(ACCESS)))
            }
            None if user == "setpoint" => Rights::Full,
            None => Rights::None,
        }
    }
}

impl Rights {
    fn granted_by(annotation: Option<&str>) -> Self {
        match annotation {
            Some("full") => Self::Full,
            Some("read") => Self::Read,
            _ => Self::None,
        }
    }

    pub fn allow(self, only_reads: bool, plural: &str, subresource: &str) -> bool {
        let is_harmless = only_reads && plural != "secrets" && matches!(subresource, "" | "status" | "scale" | "log");
        self == Self::Full || (self == Self::Read && is_harmless)
    }
}

impl Caller {
    pub fn name(&self) -> String {
        match &self.account {
            Some(ServiceAccount { namespace, name, .. }) => format!("system:serviceaccount:{namespace}:{name}"),
            None => "setpoint".into(),
        }
    }

    /// As a Kubernetes `UserInfo`.
    pub fn describe(&self) -> Value {
        let Some(account) = &self.account else {
            return value!({ "username": self.name(), "groups": ["system:masters", "system:authenticated"] });
        };
        let neighbours = format!("system:serviceaccounts:{}", account.namespace);
        let groups = value!(["system:serviceaccounts", neighbours, "system:authenticated"]);
        value!({ "username": self.name(), "uid": &account.uid, "groups": groups })
    }

    pub fn authorize(&self, route: &Route, method: &Method) -> Result<(), Refusal> {
        let (plural, subresource) = match route {
            Route::Objects(address) => (address.plural.as_str(), address.subresource.as_deref().unwrap_or("")),
            Route::Other => ("", ""),
            // Clients ask what the server is and which kinds it has before anything else.
            _ => return Ok(()),
        };
        if self.rights.allow(method == Method::GET, plural, subresource) { Ok(()) } else { Err(self.forbidden()) }
    }

    pub fn forbidden(&self) -> Refusal {
        let remedy = if self.rights == Rights::None { "`read` or `full`" } else { "`full`" };
        let message =
            format!("{} may not do this; set its ServiceAccount's annotation {ACCESS} to {remedy}", self.name());
        Refusal::new(Reason::Forbidden, message)
    }
}
