//! Kinds whose versions differ in their fields. Only the API server can convert those, so the cache holds each in the
//! version that the scripts name.

use super::{Cluster, watch};
use crate::kinds::Kind;
use crate::object::KindId;
use crate::store::{Reason, Refusal, Store};

impl Cluster {
    pub(super) async fn switch_to(&self, store: &Store, wanted: &Kind) -> Result<(), Refusal> {
        self.discovered.sharpen(&self.connection, store, wanted.id).await;
        let _switching = self.switching.lock().await;
        let before = store.kind(wanted.id)?;
        let name = format!("{}.{}", wanted.plural, wanted.group());
        let definition = store.find(KindId::CUSTOM_RESOURCE_DEFINITION, "", &name);
        let Some(definition) = definition.filter(|_| before.has_conversion_webhook()) else { return Ok(()) };
        // A watch may have begun in the other version. Its objects are listed first, so that a failure changes nothing.
        let cache = self.live_cache_of(wanted.id).filter(|_| before.api_version != wanted.api_version);
        let mut lists = Vec::new();
        for scope in self.scopes(wanted.namespaced).into_iter().filter(|_| cache.is_some()) {
            lists.push((watch::list(&self.connection, wanted, &scope).await?, scope));
        }
        store.kinds().pin(&definition, wanted.version()).map_err(|other| {
            let remedy = "name one version of it in all scripts, or run them apart, each with its own --lease";
            let message = format!("{name} is already read as {other}, and only a webhook can convert it; {remedy}");
            Refusal::new(Reason::BadRequest, message)
        })?;
        if let Some(cache) = cache {
            let kind = store.kind(wanted.id)?;
            for ((objects, version), scope) in lists {
                cache.replace(store, &scope, objects.into_iter().map(|it| kind.to_stored(it)).collect(), version);
            }
            cache.restart_watches();
        }
        Ok(())
    }
}
