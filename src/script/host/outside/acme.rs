//! The three exchanges with a certificate authority that speaks ACME.

use std::error::Error;
use std::time::Duration;

use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use instant_acme::{
    Account, AccountBuilder, AuthorizationStatus, ChallengeType, Identifier, NewAccount, NewOrder, Order, OrderStatus,
    RetryPolicy,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use crate::object::{Map, Value};
use crate::script::effect::{AcmeStep, origin_of};
use crate::script::host::leftovers;

const TIME_LIMIT: Duration = Duration::from_secs(120);
const POLLING: RetryPolicy =
    RetryPolicy::new().initial_delay(Duration::from_millis(100)).backoff(1.5).timeout(Duration::from_secs(90));

type Outcome<T = Value> = Result<T, Box<dyn Error>>;

pub fn perform(step: AcmeStep, options: &Map) -> Result<Value, String> {
    let exchange = async {
        let builder = client(options["ca"].str())?;
        match step {
            AcmeStep::Account => register(builder, options).await,
            AcmeStep::Order => order(&account(builder, options).await?, options).await,
            AcmeStep::Finish => {
                finish(account(builder, options).await?.order(options["order"].str().into()).await?).await
            }
        }
    };
    let within_limits = async {
        tokio::select! {
            outcome = exchange => outcome,
            () = tokio::time::sleep(TIME_LIMIT) => Err(format!("it took more than {TIME_LIMIT:?}").into()),
            () = stopping() => Err(super::stopping().into()),
        }
    };
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string())?;
    let outcome = runtime.block_on(within_limits);
    runtime.shutdown_background();
    outcome.map_err(|error| {
        let mut causes: Vec<String> =
            std::iter::successors(Some(&*error), |it| (*it).source()).map(ToString::to_string).collect();
        causes.dedup_by(|cause, effect| effect.contains(cause.as_str()));
        let message = format!("{}: {}", options["directory"].str(), causes.join(": "));
        if message.contains("UnknownIssuer") { message + "; give the server's authority as `ca`" } else { message }
    })
}

async fn stopping() {
    while leftovers::admit().is_some() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn client(authorities: &str) -> Outcome<AccountBuilder> {
    let mut roots = RootCertStore::empty();
    let given = CertificateDer::pem_slice_iter(authorities.as_bytes()).flatten().collect();
    roots.add_parsable_certificates(if authorities.is_empty() {
        rustls_native_certs::load_native_certs().certs
    } else {
        given
    });
    if roots.is_empty() {
        return Err(
            "no authority is trusted; install the system's certificates, or give the text of a PEM file as `ca`".into(),
        );
    }
    let tls = ClientConfig::builder_with_provider(crate::tls::provider()).with_safe_default_protocol_versions()?;
    let connector =
        HttpsConnectorBuilder::new().with_tls_config(tls.with_root_certificates(roots).with_no_client_auth());
    let client = Client::builder(TokioExecutor::new()).build(connector.https_only().enable_http1().build());
    Ok(Account::builder_with_http(Box::new(client)))
}

async fn register(builder: AccountBuilder, options: &Map) -> Outcome {
    let contact = options["email"].as_str().map(|email| format!("mailto:{email}"));
    let contact = Vec::from_iter(contact.as_deref());
    let wanted = NewAccount { contact: &contact, terms_of_service_agreed: true, only_return_existing: false };
    let (_, credentials) = builder.create(&wanted, options["directory"].str().into(), None).await?;
    Ok(value!({ "account": serde_json::to_string(&credentials)? }))
}

async fn account(builder: AccountBuilder, options: &Map) -> Outcome<Account> {
    const NO_ACCOUNT: &str = "`account` is not what `acme_account` gave for this directory";
    let credentials: serde_json::Value = serde_json::from_str(options["account"].str()).map_err(|_| NO_ACCOUNT)?;
    // Only the directory has been held against what the script may reach.
    if credentials["directory"].as_str().and_then(origin_of) != origin_of(options["directory"].str()) {
        return Err(NO_ACCOUNT.into());
    }
    Ok(builder.from_credentials(serde_json::from_value(credentials).map_err(|_| NO_ACCOUNT)?).await?)
}

async fn order(account: &Account, options: &Map) -> Outcome {
    let names: Vec<_> = options["names"].items().iter().map(|name| Identifier::Dns(name.str().into())).collect();
    let (mut order, mut challenges) = (account.new_order(&NewOrder::new(&names)).await?, Map::new());
    let mut authorizations = order.authorizations();
    while let Some(mut each) = authorizations.next().await.transpose()? {
        if each.status == AuthorizationStatus::Pending {
            let name = each.identifier().to_string();
            let challenge = each.challenge(ChallengeType::Http01).ok_or(format!("{name} can't be proved over HTTP"))?;
            challenges.set(challenge.token.as_str(), challenge.key_authorization().as_str());
        }
    }
    Ok(value!({ "challenges": challenges, "order": order.url() }))
}

async fn finish(mut order: Order) -> Outcome {
    let mut authorizations = order.authorizations();
    while let Some(mut each) = authorizations.next().await.transpose()? {
        if each.status == AuthorizationStatus::Pending {
            each.challenge(ChallengeType::Http01).ok_or("a name can't be proved over HTTP")?.set_ready().await?;
        }
    }
    let status = order.poll_ready(&POLLING).await;
    if !matches!(status, Ok(OrderStatus::Ready)) {
        // What went wrong is told with the challenge.
        let mut authorizations = order.authorizations();
        while let Some(mut each) = authorizations.next().await.transpose()? {
            if let Some(problem) = each.refresh().await?.challenges.iter().find_map(|it| it.error.as_ref()) {
                return Err(problem.detail.clone().unwrap_or_else(|| problem.to_string()).into());
            }
        }
        return Err(format!("the order is {:?}", status?).into());
    }
    let key = order.finalize().await?;
    Ok(value!({ "certificate": order.poll_certificate(&POLLING).await?, "key": key }))
}
