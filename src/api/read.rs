//! Getting one object, and listing many in pages.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use bytes::Bytes;
use futures_util::stream;
use jiff::Timestamp;

use super::reply::{self, Reply};
use super::request::Request;
use super::status::invalid_option;
use super::view::View;
use super::{Api, Target, bad_request, no_such_route};
use crate::object::{Filter, Map, Object, ObjectKey, Str, json};
use crate::store::{Query, Reason, Refusal, Subresource};

/// Long lists are encoded a piece of about this size at a time, as the client takes them.
pub const PIECE: usize = 64 << 10;

impl Target {
    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(self.kind.id, self.namespace.as_deref().unwrap_or(""), self.name.as_deref().unwrap_or(""))
    }

    /// The objects that the path and the request's selectors name.
    pub fn query(&self, request: &Request) -> Result<Query, Refusal> {
        let labels = request.parameter("labelSelector").parse();
        let labels = labels.map_err(|error| bad_request(format!("invalid label selector: {error}")))?;
        let fields = Filter::from_field_selector(request.parameter("fieldSelector"), |name| self.kind.selectable(name));
        let fields = fields.map_err(|error| bad_request(format!("invalid field selector: {error}")))?;
        let mut query = Query::all(self.kind.id).labelled(labels).filtered(fields);
        query.namespace = self.namespace.as_ref().map(Str::from);
        query.name = self.name.as_ref().map(Str::from);
        // This is how clients follow one object, and the store finds a name without any index.
        if let [(path, test)] = &query.fields.0[..]
            && Some(path) == self.kind.selectable("metadata.name").as_ref()
            && let (None, Some(name)) = (&query.name, test.required_text())
        {
            query.name = Some(name.into());
            query.fields = Filter::default();
        }
        Ok(query)
    }
}

impl Api {
    pub(super) fn find(&self, target: &Target) -> Result<Object, Refusal> {
        let key = target.key();
        self.store.get(&key).ok_or_else(|| {
            let resource = format!("{}.{}", target.kind.plural, target.kind.group());
            Refusal::not_found(resource.trim_end_matches('.'), &key)
        })
    }

    pub(super) fn get(&self, target: &Target, part: Subresource, request: &Request) -> Result<Reply, Refusal> {
        let stored = self.find(target)?;
        if part == Subresource::Scale {
            return Ok(reply::json(&target.kind.scale_of(&stored).ok_or_else(no_such_route)?));
        }
        Ok(reply::json(&View::asked(&target.kind, request)?.one(stored, self.store.now())))
    }

    pub(super) fn list(&self, target: Target, request: &Request) -> Result<Reply, Refusal> {
        let (view, query) = (View::asked(&target.kind, request)?, target.query(request)?);
        let limit = request.parsed::<i64>("limit")?.and_then(|limit| usize::try_from(limit).ok());
        let limit = limit.filter(|limit| *limit > 0);
        // `sent` counts the objects of the earlier pages, and `total` those of all, as of the first.
        let (page, sent, total) = match request.parameter("continue") {
            "" => {
                let page = self.store.page(&query, self.version_to_list(request, limit.is_some())?, None, limit)?;
                let total = if page.more { self.store.count(&query) } else { 0 };
                (page, 0, total)
            }
            _ if !matches!(request.parameter("resourceVersion"), "" | "0") => {
                return Err(bad_request("a list can't have both `continue` and a resourceVersion"));
            }
            token => {
                let (version, namespace, name, sent, total): (u64, String, String, usize, usize) =
                    (BASE64.decode(token).ok())
                        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
                        .ok_or_else(|| bad_request("`continue` is not a token from an earlier page"))?;
                (self.store.page(&query, Some(version), Some((&namespace, &name)), limit)?, sent, total)
            }
        };
        let mut metadata = map! { "resourceVersion": Str::unique(&page.version.to_string()) };
        if let Some(last) = page.objects.last().filter(|_| page.more) {
            let sent = sent.saturating_add(page.objects.len());
            let token = json::to_string(&(page.version, last.namespace(), last.name(), sent, total));
            metadata.set("continue", BASE64.encode(token));
            if request.parameter("labelSelector").is_empty() && request.parameter("fieldSelector").is_empty() {
                metadata.set("remainingItemCount", total.saturating_sub(sent).max(1) as i64);
            }
        }
        Ok(list_reply(view, metadata, page.objects, self.store.now()))
    }

    /// The exact version that the client wants, if the present one won't do.
    fn version_to_list(&self, request: &Request, is_paged: bool) -> Result<Option<u64>, Refusal> {
        const MATCH: &str = "resourceVersionMatch";
        let is_exact = match (request.parameter(MATCH), request.parsed::<u64>("resourceVersion")?) {
            _ if request.flag("sendInitialEvents") => Err(invalid_option("sendInitialEvents", "is only for watches")),
            ("", _) => Ok(is_paged),
            (_, None) => Err(invalid_option(MATCH, "needs a resourceVersion")),
            ("NotOlderThan", _) => Ok(false),
            ("Exact", Some(0)) => Err(invalid_option(MATCH, "can't be Exact for version 0")),
            ("Exact", _) => Ok(true),
            _ => Err(invalid_option(MATCH, "must be Exact or NotOlderThan")),
        }?;
        Ok(self.known_version(request)?.filter(|_| is_exact))
    }

    /// The request's resourceVersion, unless it stands for "any".
    pub(super) fn known_version(&self, request: &Request) -> Result<Option<u64>, Refusal> {
        match request.parsed::<u64>("resourceVersion")? {
            // A client that knew a state from before a restore must start over.
            Some(version) if version > self.store.version() => {
                Err(Refusal::new(Reason::Timeout, format!("Too large resource version: {version}")))
            }
            version => Ok(version.filter(|version| *version > 0)),
        }
    }
}

pub fn list_reply(view: View, metadata: Map, objects: Vec<Object>, now: Timestamp) -> Reply {
    let (list, field) = view.list(metadata);
    let mut opening = json::to_string(&list);
    opening.pop();
    let mut pending = Some(format!("{opening},\"{field}\":[").into_bytes());
    let mut objects = objects.into_iter();
    let mut pieces = std::iter::from_fn(move || {
        let mut piece = pending.take()?;
        while piece.len() < PIECE
            && let Some(object) = objects.next()
        {
            json::write_map(&mut piece, &view.item(object, now));
            piece.extend((objects.len() > 0).then_some(b','));
        }
        match objects.len() {
            0 => piece.extend(b"]}\n"),
            _ => pending = Some(Vec::with_capacity(PIECE + PIECE / 4)),
        }
        Some((Bytes::from(piece), pending.is_none()))
    });
    match pieces.next() {
        Some((whole, true)) => reply::whole(reply::JSON, whole),
        first => reply::streamed(reply::JSON, stream::iter(first.into_iter().chain(pieces).map(|(piece, _)| piece))),
    }
}
