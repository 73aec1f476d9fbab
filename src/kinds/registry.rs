//! The kinds that one store knows: the built-in ones, which all stores share, and those of its definitions.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use parking_lot::RwLock;

use super::{Kind, catalog, custom, schema};
use crate::object::{KindId, Map, Object, nearest};

struct Builtins {
    /// A kind's stored version comes before its others.
    served: Vec<Arc<Kind>>,
    by_id: HashMap<KindId, Arc<Kind>>,
    by_name: HashMap<&'static str, Vec<Arc<Kind>>>,
}

static BUILTINS: LazyLock<Builtins> = LazyLock::new(|| {
    let mut builtins = Builtins { served: Vec::new(), by_id: HashMap::default(), by_name: HashMap::default() };
    for kind in catalog::kinds().map(Arc::new) {
        builtins.by_id.entry(kind.id).or_insert_with(|| kind.clone());
        builtins.by_name.entry(kind.id.name()).or_default().push(kind.clone());
        builtins.served.push(kind);
    }
    builtins
});

/// The versions of one definition.
#[derive(Clone)]
pub struct CustomVersions {
    pub stored: Arc<Kind>,
    /// The preferred version first.
    pub served: Vec<Arc<Kind>>,
}

/// Making one is cheap (each script test does), and so is every lookup.
#[derive(Default)]
pub struct Registry {
    /// The kinds of CustomResourceDefinitions.
    defined: RwLock<BTreeMap<KindId, CustomVersions>>,
    /// The versions that `pin` has put in the place of the stored ones.
    pinned: RwLock<BTreeMap<KindId, String>>,
    /// The computed kinds that something serves. The others are hidden.
    computed: RwLock<Vec<KindId>>,
}

impl Registry {
    /// The built-in kinds.
    pub fn new() -> Self {
        Self::default()
    }

    fn shows(&self, kind: &Kind) -> bool {
        !kind.is_computed || self.computed.read().contains(&kind.id)
    }

    fn find_defined(&self, test: impl Fn(&Kind) -> bool) -> Option<Arc<Kind>> {
        self.defined.read().values().flat_map(|defined| &defined.served).find(|kind| test(kind)).cloned()
    }

    /// The stored version.
    pub fn by_id(&self, id: KindId) -> Option<Arc<Kind>> {
        match BUILTINS.by_id.get(&id) {
            Some(kind) => self.shows(kind).then(|| kind.clone()),
            None => self.defined.read().get(&id).map(|defined| defined.stored.clone()),
        }
    }

    pub fn find(&self, api_version: &str, kind: &str) -> Option<Arc<Kind>> {
        let versions = BUILTINS.by_name.get(kind).into_iter().flatten();
        let builtin = versions.filter(|known| self.shows(known)).find(|known| known.api_version == api_version);
        builtin.cloned().or_else(|| self.find_defined(|known| known.name == kind && known.api_version == api_version))
    }

    /// The kind that a reference names. A reference outlives the version of a defined kind that it was made in.
    pub fn of_reference(&self, reference: &Map) -> Option<Arc<Kind>> {
        let (api_version, name) = (reference["apiVersion"].str(), reference["kind"].str());
        let in_any_version = || self.named(&format!("{name}.{}", api_version.split_once('/')?.0));
        let exact = self.find(api_version, name).filter(|kind| !kind.has_conversion_webhook());
        exact.or_else(|| in_any_version().filter(|kind| kind.is_custom))
    }

    /// The kind that a URL names.
    pub fn by_plural(&self, api_version: &str, plural: &str) -> Option<Arc<Kind>> {
        let test = |kind: &Kind| kind.plural == plural && kind.api_version == api_version && self.shows(kind);
        BUILTINS.served.iter().find(|kind| test(kind)).cloned().or_else(|| self.find_defined(test))
    }

    /// The stored version of the kind that a script calls `Deployment` or `Widget.example.com`. Built-in kinds win a tie.
    pub fn named(&self, name: &str) -> Option<Arc<Kind>> {
        let (short, group) = name.split_once('.').map_or((name, None), |(short, group)| (short, Some(group)));
        let test = |kind: &Kind| kind.name == short && group.is_none_or(|group| kind.group() == group);
        match BUILTINS.by_name.get(short).into_iter().flatten().find(|kind| test(kind)) {
            Some(builtin) => self.by_id(builtin.id),
            None => {
                let defined = self.defined.read();
                defined
                    .values()
                    .map(|defined| &defined.stored)
                    .filter(|kind| test(kind))
                    .min_by_key(|kind| kind.gives_way())
                    .cloned()
            }
        }
    }

    /// The stored version of the kind that a person calls `deployment`, `deploy` or `widgets.example.com`.
    pub fn typed(&self, typed: &str) -> Result<Arc<Kind>, String> {
        let (typed, kinds) = (typed.to_lowercase(), self.stored());
        let (short, group) = typed.split_once('.').map_or((&*typed, None), |(short, group)| (short, Some(group)));
        let is_called = |kind: &&Arc<Kind>| {
            kind.name.eq_ignore_ascii_case(short)
                || kind.plural == short
                || kind.short_names.iter().any(|it| it == short)
        };
        let called = kinds.iter().filter(|kind| group.is_none_or(|group| kind.group() == group)).filter(is_called);
        called.min_by_key(|kind| kind.gives_way()).cloned().ok_or_else(|| {
            let meant = nearest(short, kinds.iter().map(|kind| kind.singular.as_str()));
            format!(
                "there is no kind {typed:?}{}",
                meant.map(|it| format!("; did you mean `{it}`?")).unwrap_or_default()
            )
        })
    }

    /// The stored version of each kind.
    pub fn stored(&self) -> Vec<Arc<Kind>> {
        let builtin = BUILTINS.served.iter().filter(|kind| kind.conversion.is_none() && self.shows(kind));
        builtin.chain(self.defined.read().values().map(|defined| &defined.stored)).cloned().collect()
    }

    /// Every served version of every kind. Within a group, the preferred version comes first.
    pub fn served(&self) -> Vec<Arc<Kind>> {
        let builtin = BUILTINS.served.iter().filter(|kind| self.shows(kind));
        builtin.chain(self.defined.read().values().flat_map(|defined| &defined.served)).cloned().collect()
    }

    /// Whether any kind has a field of this name, anywhere.
    pub fn has_field_named(&self, name: &str) -> bool {
        schema::is_field_name(name) || self.find_defined(|kind| kind.schema.defines_field(name)).is_some()
    }

    /// The store calls this for each change to a CustomResourceDefinition, and for each one that it loads.
    pub fn redefine(&self, old: Option<&Object>, new: Option<&Object>) {
        if old.zip(new).is_some_and(|(old, new)| old["spec"] == new["spec"]) {
            return;
        }
        let pinned = self.pinned.read();
        let replacement = new.and_then(|new| custom::define(new, pinned.get(&custom::id_of(new)).map(String::as_str)));
        let mut defined = self.defined.write();
        if let Some(old) = old {
            defined.remove(&custom::id_of(old));
        }
        defined.extend(replacement.map(|versions| (versions.stored.id, versions)));
    }

    /// Makes `version`, such as `v2`, the stored one of a defined kind from now on. Fails with the one that is, if another
    /// has been pinned.
    pub fn pin(&self, definition: &Object, version: &str) -> Result<(), String> {
        let pinned = self.pinned.write().entry(custom::id_of(definition)).or_insert_with(|| version.into()).clone();
        if pinned != version {
            return Err(pinned);
        }
        self.redefine(None, Some(definition));
        Ok(())
    }

    /// The same kinds as now, with the computed ones that a daemon serves.
    pub fn with_metrics(&self) -> Self {
        let computed = vec![KindId::POD_METRICS, KindId::NODE_METRICS].into();
        Self { defined: self.defined.read().clone().into(), computed, ..Self::default() }
    }

    /// Makes a computed kind (PodMetrics, NodeMetrics) known; until then no lookup or discovery shows it.
    pub fn serve_computed(&self, id: KindId) {
        self.computed.write().push(id);
    }
}
