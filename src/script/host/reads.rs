//! Reads, each of which subscribes the pass to what it looked at.

use std::sync::{Arc, LazyLock};

use rhai::Array;
use rhai::plugin::*;

use super::writes::thrown;
use crate::kinds::Kind;
use crate::object::{KindId, Map, Object, ObjectKey, Path, Str, Test, TextSet, Value, nearest};
use crate::script::error::Slip;
use crate::script::options::{self, Type, Wake};
use crate::script::pass::{self, Pass};
use crate::script::value::{ScriptResult, from_object, to_map, to_value};
use crate::store::{Query, Reason, Refusal};

pub const LOOKUP_OPTIONS: &[(&str, Type)] = &[
    ("namespace", Type::Text),
    ("apiVersion", Type::Text),
    ("wake", Type::Varied),
    ("fresh", Type::Flag),
    ("subresource", Type::Text),
];
pub const LIST_OPTIONS: &[(&str, Type)] = &[
    ("namespace", Type::Text),
    ("labels", Type::Varied),
    ("fields", Type::Varied),
    ("owner", Type::Uid),
    ("orphans", Type::Flag),
    ("admitting", Type::PodSpec),
    ("apiVersion", Type::Text),
    ("wake", Type::Varied),
    ("fresh", Type::Flag),
];

static NAME: LazyLock<Path> = LazyLock::new(|| "metadata.name".parse().expect("a valid path"));
static CONTROLLER: LazyLock<Path> =
    LazyLock::new(|| "metadata.ownerReferences[controller=true]".parse().expect("a valid path"));

impl Pass {
    pub(in crate::script) fn subscribe(&self, query: &Query, wake: &Wake) {
        self.track(query, Some(wake));
    }

    fn track(&self, query: &Query, wake: Option<&Wake>) {
        match (&self.tracker, &self.sub_pass, wake) {
            (Some(tracker), Some(id), _) => tracker.subscribe_sub_pass(id, query, wake),
            (Some(tracker), None, Some(wake)) => tracker.subscribe(query, wake),
            (None, _, Some(_)) => self.rule.iter().for_each(|rule| rule.reads.borrow_mut().push(query.clone())),
            (_, _, None) => {}
        }
    }

    fn subscribe_to_kinds(&self) {
        self.subscribe(&Query::all(KindId::CUSTOM_RESOURCE_DEFINITION), &Wake::Fields(Arc::new([])));
    }

    pub(super) fn kind(&self, name: &str, api_version: &Value) -> ScriptResult<Arc<Kind>> {
        let kinds = self.store.kinds();
        let found = match api_version.as_str() {
            Some(api_version) => match kinds.find(api_version, name) {
                Some(kind) if kind.is_custom && kind.api_version != *kind.stored_as() => {
                    self.store.use_version(&kind).map_err(|refusal| thrown(&refusal))?;
                    kinds.find(api_version, name)
                }
                found => found,
            },
            // A script's own kind wins over a namesake in another group.
            None => self
                .subject
                .as_ref()
                .map(|own| &own.kind)
                .filter(|own| own.name == name && own.is_custom)
                .cloned()
                .or_else(|| kinds.named(name)),
        };
        found.ok_or_else(|| {
            self.subscribe_to_kinds();
            let known = kinds.stored();
            let meant = nearest(name, known.iter().map(|kind| kind.name.as_str())).and_then(|name| kinds.named(name));
            let place = api_version.as_str().map(|version| format!(" in {version}")).unwrap_or_default();
            let hint = meant.map(|it| format!("; did you mean {} in {}?", it.name, it.api_version)).unwrap_or_default();
            let message = format!("there is no kind {name:?}{place}{hint}");
            let slip = Slip::UnknownKind(name.into(), api_version.clone());
            self.unknown_kind.replace(Some(Box::new((slip, message.clone()))));
            thrown(&Refusal::new(Reason::NotFound, message))
        })
    }

    /// The namespace that calls mean unless they name one; `None` where the object is in none.
    pub(super) fn default_namespace(&self) -> Option<Str> {
        match self.subject.as_ref().map(|subject| &subject.key) {
            None if self.rule.is_none() && self.namespace.is_empty() => Some("default".into()),
            None => self.rule.as_ref().map_or(Some(self.namespace.clone()), |rule| rule.namespace.clone()),
            Some(key) if key.kind == KindId::NAMESPACE => Some(key.name.clone()),
            Some(key) => Some(key.namespace.clone()).filter(|namespace| !namespace.is_empty()),
        }
    }

    /// Where one object of this kind is or goes.
    pub(super) fn namespace_for(&self, kind: &Kind, given: &Value) -> ScriptResult<Str> {
        if !kind.namespaced {
            return Ok(Str::default());
        }
        let found = given.as_text().filter(|name| !name.is_empty()).cloned().or_else(|| self.default_namespace());
        found.ok_or_else(|| {
            format!("give the {}'s `namespace`, since this controller's object is in none", kind.name).into()
        })
    }

    pub(super) fn prepare(&self, query: &Query, wake: Option<&Wake>) -> ScriptResult<()> {
        self.store.follow_query(query).map_err(|refusal| thrown(&refusal))?;
        self.track(query, wake);
        Ok(())
    }

    /// In the kind's version.
    pub(super) fn read(
        &mut self,
        kind: &Kind,
        query: &Query,
        wake: Option<&Wake>,
        fresh: bool,
    ) -> ScriptResult<Vec<Object>> {
        self.prepare(query, wake)?;
        let found = match &self.interceptor {
            _ if fresh => self.store.fetch_all(query).map_err(|refusal| thrown(&refusal))?,
            Some(interceptor) => interceptor.list(&self.store, query),
            None => self.store.list(query),
        };
        let found: Vec<Object> = found.into_iter().map(|object| kind.present(object)).collect();
        self.interceptor.iter().for_each(|interceptor| interceptor.has_read(query, found.len()));
        self.hand_over(kind, &found);
        Ok(found)
    }

    fn lookup(&mut self, kind: &str, name: &str, options: &Map) -> ScriptResult<Option<Object>> {
        let kind = self.kind(kind, &options["apiVersion"])?;
        let namespace = self.namespace_for(&kind, &options["namespace"])?;
        let query = Query { namespace: Some(namespace), name: Some(name.into()), ..Query::all(kind.id) };
        let found =
            self.read(&kind, &query, Wake::parse(&options["wake"])?.as_ref(), options["fresh"].is_true())?.pop();
        match options["subresource"].as_str() {
            None => Ok(found),
            Some("scale") if kind.has_scale() => Ok(found.and_then(|object| kind.scale_of(&object))),
            Some(other) => Err(format!("a {} has no subresource {other:?} to read", kind.name).into()),
        }
    }

    fn resolve(&mut self, reference: &Map, mut options: Map) -> ScriptResult<Option<Object>> {
        let kind = self.store.kinds().of_reference(reference);
        options.set_or_remove(
            "apiVersion",
            kind.map_or(reference["apiVersion"].clone(), |kind| (&kind.api_version).into()),
        );
        options.set_or_remove("namespace", &reference["namespace"]);
        // A namesake takes the object's place in one step where changes are merged, as they are on a cluster.
        if options["wake"].as_list().is_some() || options["wake"] == "existence" {
            let paths = options["wake"].items().iter().cloned().chain(["metadata.uid".into()]);
            options.set("wake", paths.collect::<Value>());
        }
        let is_meant = |found: &Object| reference["uid"].is_empty() || found.metadata()["uid"] == reference["uid"];
        let kind = self.kind(reference["kind"].str(), &options["apiVersion"])?;
        let key = ObjectKey::new(kind.id, self.namespace_for(&kind, &options["namespace"])?, reference["name"].text());
        let (query, wake) = (Query::one(&key), Wake::parse(&options["wake"])?);
        let uid = reference["uid"].as_text().filter(|uid| !uid.is_empty());
        let cached = self.read(&kind, &query, wake.as_ref(), false)?.pop().filter(is_meant);
        if cached.is_some() || uid.is_some_and(|uid| self.store.is_known_absent(&key, uid)) {
            return Ok(cached);
        }
        let found = self.read(&kind, &query, None, true)?.pop().filter(is_meant);
        if let Some(uid) = uid.filter(|_| found.is_none()) {
            self.store.note_absent(key, uid.clone());
        }
        Ok(found)
    }

    /// One query for each kind that `name` stands for.
    pub(super) fn queries(&self, name: &str, options: &Map) -> ScriptResult<Vec<(Arc<Kind>, Query)>> {
        let namespace = match options["namespace"].as_text() {
            Some(all) if all == "*" => None,
            Some(one) => Some(one.clone()),
            // What a Namespace owns can be anywhere.
            None if options.contains("owner") && self.subject.as_ref().is_some_and(|own| !own.kind.namespaced) => None,
            None => self.default_namespace(),
        };
        let mut query = Query {
            owner: options["owner"].as_text().cloned(),
            labels: options::selector(&options["labels"])?,
            fields: options::filter(&options["fields"])?,
            ..Query::all(KindId::POD)
        };
        if options["orphans"].is_true() {
            query.fields.0.push((CONTROLLER.clone(), Test::Among(vec![Value::Null])));
        }
        if options["admitting"].as_map().is_some() {
            query.fields.0.push((NAME.clone(), Test::Admits(options["admitting"].clone())));
        }
        let for_kind = |kind: Arc<Kind>, query: Query| {
            let query = Query { kind: kind.id, namespace: namespace.clone().filter(|_| kind.namespaced), ..query };
            (kind, query)
        };
        if name != "*" {
            return Ok(vec![for_kind(self.kind(name, &options["apiVersion"])?, query)]);
        }
        self.subscribe_to_kinds();
        let in_reach = |kind: &Arc<Kind>| !kind.is_computed && (kind.namespaced || namespace.is_none());
        Ok(self.store.kinds().stored().into_iter().filter(in_reach).map(|kind| for_kind(kind, query.clone())).collect())
    }

    pub(super) fn list(&mut self, name: &str, options: &Map) -> ScriptResult<Vec<Object>> {
        self.read_all(&self.queries(name, options)?, options)
    }

    pub(super) fn read_all(&mut self, queries: &[(Arc<Kind>, Query)], options: &Map) -> ScriptResult<Vec<Object>> {
        let wake = Wake::parse(&options["wake"])?;
        let mut all = Vec::new();
        for (kind, query) in queries {
            all.append(&mut self.read(kind, query, wake.as_ref(), options["fresh"].is_true())?);
        }
        if let Some(option) = options::unset_in_filter(options) {
            self.is_repeatable = false;
            self.unfiltered.extend(all.iter().map(|object| (object.metadata()["uid"].text(), option)));
        }
        Ok(all)
    }

    /// Whether the store's own counts and sets give the answer.
    pub(super) fn can_use_views(&self, options: &Map) -> bool {
        self.interceptor.as_ref().is_none_or(|interceptor| interceptor.is_current()) && !options["fresh"].is_true()
    }

    pub(super) fn count(&mut self, name: &str, options: &Map) -> ScriptResult<usize> {
        // Only coming and going can change a count.
        let wake = Wake::parse(&options["wake"])?.map(|_| Wake::Fields(Arc::new([])));
        let is_plain = self.can_use_views(options);
        let mut total = 0;
        for (kind, query) in self.queries(name, options)? {
            total += match is_plain {
                true => self.prepare(&query, wake.as_ref()).map(|()| self.store.count(&query))?,
                false => self.read(&kind, &query, wake.as_ref(), options["fresh"].is_true())?.len(),
            };
        }
        Ok(total)
    }

    fn gather(&mut self, name: &str, paths: Arc<[Path]>, options: &Map) -> ScriptResult<TextSet> {
        let wake = Wake::parse(&options["wake"])?.map(|_| Wake::Fields(paths.clone()));
        let mut all = self.store.gather_from(&[], &paths);
        for (kind, query) in self.queries(name, options)? {
            // Secrets are read one by one, so that the pass knows which texts to hide.
            let texts = if self.can_use_views(options) && kind.id != KindId::SECRET {
                self.prepare(&query, wake.as_ref()).map(|()| self.store.gather(&query, &paths))?
            } else {
                let objects = self.read(&kind, &query, wake.as_ref(), options["fresh"].is_true())?;
                self.store.gather_from(&objects, &paths)
            };
            all = all.combine(&texts, |ours, theirs| ours | theirs);
        }
        Ok(all)
    }
}

#[export_module]
pub mod functions {
    /// The object of this kind and name, or `()`. Options: `namespace`; `apiVersion`; `wake`, which is `false`,
    /// `"existence"` or the paths whose changes matter; `fresh: true` to ask the server and not its cache; and
    /// `subresource: "scale"`.
    #[rhai_fn(return_raw, volatile, name = "lookup")]
    pub fn lookup_with(kind: &str, name: &str, options: Dynamic) -> ScriptResult<Dynamic> {
        let options = options::read(&options, LOOKUP_OPTIONS, "lookup")?;
        pass::repeatable(|pass| Ok(pass.lookup(kind, name, &options)?.map_or(Dynamic::UNIT, from_object)))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn lookup(kind: &str, name: &str) -> ScriptResult<Dynamic> {
        lookup_with(kind, name, Dynamic::UNIT)
    }

    /// The object that a reference such as an ownerReference points to, or `()` if it is certainly gone. The reference
    /// has `kind` and `name`, and may have `apiVersion`, `namespace` and `uid`; with a uid, a namesake doesn't count.
    /// The one option is `wake`, as for `lookup`.
    #[rhai_fn(return_raw, volatile, name = "resolve")]
    pub fn resolve_with(reference: Dynamic, options: Dynamic) -> ScriptResult<Dynamic> {
        let (reference, options) =
            (to_map(&reference)?, options::read(&options, &[("wake", Type::Varied)], "resolve")?);
        if reference["kind"].is_empty() || reference["name"].is_empty() {
            return Err("a reference needs a `kind` and a `name`".into());
        }
        let is_mistyped = |field: &&str| !reference[*field].is_null() && reference[*field].as_str().is_none();
        if let Some(field) = ["kind", "name", "apiVersion", "namespace", "uid"].into_iter().find(is_mistyped) {
            return Err(format!("a reference's `{field}` is text").into());
        }
        pass::repeatable(|pass| Ok(pass.resolve(&reference, options)?.map_or(Dynamic::UNIT, from_object)))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn resolve(reference: Dynamic) -> ScriptResult<Dynamic> {
        resolve_with(reference, Dynamic::UNIT)
    }

    /// The objects of a kind, or of every kind for `"*"`, in order of namespace and name. The filter takes `namespace`
    /// (`"*"` for all), `labels` (a map, a selector or text), `fields` (as for `where`), `owner` (a uid),
    /// `orphans: true` (no controller), `admitting` (a Pod's spec, for the Nodes whose labels and taints let it in), and
    /// `apiVersion`, `wake` and `fresh` as for `lookup`.
    #[rhai_fn(return_raw, volatile, name = "list")]
    pub fn list_with(kind: &str, filter: Dynamic) -> ScriptResult<Array> {
        let filter = options::read(&filter, LIST_OPTIONS, "a filter")?;
        pass::repeatable(|pass| Ok(pass.list(kind, &filter)?.into_iter().map(from_object).collect()))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn list(kind: &str) -> ScriptResult<Array> {
        list_with(kind, Dynamic::UNIT)
    }

    /// How many objects `list` would give. Only their coming and going wakes the pass.
    #[rhai_fn(return_raw, volatile, name = "count")]
    pub fn count_with(kind: &str, filter: Dynamic) -> ScriptResult<i64> {
        let filter = options::read(&filter, LIST_OPTIONS, "a filter")?;
        pass::repeatable(|pass| Ok(pass.count(kind, &filter)? as i64))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn count(kind: &str) -> ScriptResult<i64> {
        count_with(kind, Dynamic::UNIT)
    }

    /// The texts at `path` in the objects that `list` would give, as a text set. Of a list of paths, each object's first
    /// that is set counts. As with `count`, asking again costs only as much as has changed.
    ///
    /// ```rhai
    /// let idle = gather("Node", "metadata.name", #{}).except(gather("Pod", "spec.nodeName", #{ namespace: "*" }));
    /// ```
    #[rhai_fn(return_raw, volatile)]
    pub fn gather(kind: &str, path: Dynamic, filter: Dynamic) -> ScriptResult<TextSet> {
        let (path, filter) = (to_value(&path)?, options::read(&filter, LIST_OPTIONS, "a filter")?);
        let paths = path.as_list().map_or(std::slice::from_ref(&path), |paths| paths).iter();
        let paths = paths.map(|path| path.str().parse::<Path>().map_err(|error| error.to_string()));
        let paths = paths.collect::<Result<_, _>>()?;
        pass::repeatable(|pass| pass.gather(kind, paths, &filter))
    }

    /// Every kind that is stored, as `#{ apiVersion, kind, plural, namespaced }`.
    #[rhai_fn(return_raw, volatile)]
    pub fn kinds() -> ScriptResult<Array> {
        pass::repeatable(|pass| {
            pass.subscribe_to_kinds();
            let described = |kind: &Arc<Kind>| {
                let about = map! { "apiVersion": &kind.api_version, "kind": &kind.name, "namespaced": kind.namespaced, "plural": &kind.plural };
                Dynamic::from(about)
            };
            Ok(pass.store.kinds().stored().iter().filter(|kind| !kind.is_computed).map(described).collect())
        })
    }
}
