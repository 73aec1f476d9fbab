//! What Rhai's own functions and those of the library make of their arguments.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::calls::Call;
use super::flow::Flow;
use super::shape::{Shape, Sort};
use super::sites::{Doubt, Evidence, Slip};
use crate::kinds::Form;
use crate::script::engine::ENGINE;

/// They change their value and return `()`, where other languages return the result.
const IN_PLACE: [&str; 19] = [
    "trim",
    "replace",
    "make_upper",
    "make_lower",
    "crop",
    "truncate",
    "pad",
    "sort",
    "sort_desc",
    "sort_by",
    "reverse",
    "dedup",
    "push",
    "append",
    "insert",
    "chop",
    "splice",
    "mixin",
    "fill_with",
];
/// They give some or all of a list's items.
const SELECTING: [&str; 19] = [
    "filter",
    "to_array",
    "where",
    "without",
    "take",
    "skip",
    "order_by",
    "order",
    "order_desc",
    "matching_labels",
    "not_matching_labels",
    "of_address_family",
    "distinct",
    "duplicates",
    "except",
    "shared_with",
    "extract",
    "drain",
    "retain",
];

/// By name and number of arguments, the plain sort of value that every form of a function returns.
static RESULTS: LazyLock<HashMap<(String, usize), Option<Sort>>> = LazyLock::new(|| {
    let mut results = HashMap::default();
    let described = |function: rhai::FuncInfo| {
        let about = function.metadata;
        let inner = about.return_type.split(',').next()?.trim_end_matches('>').rsplit(['<', ':']).next()?.trim();
        let sort = match inner {
            "bool" => Some(Sort::Flag),
            "String" | "ImmutableString" => Some(Sort::Text),
            "Quantity" => Some(Sort::Quantity),
            "INT" | "FLOAT" => Some(Sort::Number),
            _ => inner.strip_prefix(['i', 'u', 'f']).and_then(|bits| bits.parse::<u8>().ok()).map(|_| Sort::Number),
        };
        Some(((about.name.to_string(), about.num_params), sort))
    };
    for (key, sort) in ENGINE.collect_fn_metadata(None, described, true) {
        results.entry(key).and_modify(|known| *known = sort.filter(|_| *known == sort)).or_insert(sort);
    }
    results
});

impl Flow<'_> {
    pub fn native(&mut self, call: &Call) -> Shape {
        if let Some(result) = self.function_call(call).or_else(|| self.operator(call)) {
            return result;
        }
        let made = self.call_back(call);
        if let Some(result) = self.with_paths(call) {
            return result;
        }
        let (first, second) = (call.argument(0), call.argument(1));
        let of_list = |result: Shape| if first.is(Sort::List) { result } else { result.with(&Shape::unknown()) };
        let [text, number, flag] = [Sort::Text, Sort::Number, Sort::Flag].map(Shape::of);
        match call.name {
            name if IN_PLACE.contains(&name) => Shape::void(call.spot, name),
            name if SELECTING.contains(&name) && first.may_be(Sort::Map) => Shape::unknown(),
            name if SELECTING.contains(&name) => of_list(Shape::list(first.item())),
            // It is the list that is used, and so the mistake goes with that.
            "map" if made.void.is_some() && made.is_unset() => made,
            "map" if first.may_be(Sort::Map) => Shape::list(made).with(&Shape::unknown()),
            "map" => Shape::list(made),
            "find_map" | "reduce" | "reduce_rev" => made.with(&call.argument(2)),
            "find" | "pop" | "shift" | "lowest" | "highest" => of_list(first.item()),
            "get" | "remove" => first.indexed(&second),
            "min" | "max" if first.is(Sort::Number) => number,
            "repeated" => Shape::list(first),
            "prefixed" => Shape::list(second.spliced(&first.item())),
            "numbers" | "range" => Shape::list(number),
            "keys" => Shape::list(keys_of(&first)),
            "values" => Shape::list(first.values()),
            "split" | "split_rev" if first.is(Sort::Text) => Shape::list(text),
            "or_unset" | "without_unset" | "template_with_defaults" => first,
            "merged" => merged(first, &second),
            "plus" => first.with(&Shape::keyed(&second, &call.argument(2))),
            "only" if second.item().has_unknown_text() => Shape::unknown(),
            "only" => second.item().whole_texts().fold(Shape::of(Sort::Map), |kept, (key, spot)| {
                let value = spot.map_or_else(|| first.field(key), |spot| self.read(&first, key, spot, Doubt::Branches));
                kept.with(&Shape::entry(key, None, value))
            }),
            "health" => {
                let counts = ["wanted", "present", "updated", "ready", "available"].map(|name| (name, number.clone()));
                let rollout = Shape::record(counts).with(&Shape::record([("complete", flag)]));
                Shape::record([("status", text.clone()), ("message", text), ("rollout", rollout)])
            }
            "make_certificate" => Shape::record([("certificate", text.clone()), ("key", text)]),
            "read_certificate" => Shape::record([
                ("subject", text.clone()),
                ("issuer", text.clone()),
                ("names", Shape::list(text.clone())),
                ("sha256", text),
                ("not_before", number.clone()),
                ("not_after", number),
                ("authority", flag),
            ]),
            "kinds" => {
                let names = Shape::record(["apiVersion", "kind", "plural"].map(|name| (name, text.clone())));
                Shape::list(names.with(&Shape::record([("namespaced", flag)])))
            }
            "type_of" => {
                self.tells_apart = true;
                text
            }
            _ if self.kinds.is_none() => Shape::unknown(),
            name => {
                RESULTS.get(&(name.into(), call.arguments.len())).copied().flatten().map_or(Shape::unknown(), Shape::of)
            }
        }
    }

    /// Calls the functions among the arguments as the language does, and gives what they return.
    fn call_back(&mut self, call: &Call) -> Shape {
        let mut made = Shape::default();
        for callee in call.arguments.iter().skip(1).filter(|it| !it.functions.is_empty() || it.is_unknown).take(1) {
            let (first, index) = (&call.arguments[0], Shape::of(Sort::Number));
            let item = first.item();
            let offered = match call.name {
                _ if first.may_be(Sort::Map) => vec![Shape::unknown(), first.values().with(&Shape::unknown())],
                "reduce" | "reduce_rev" => {
                    let once = self.apply(callee, &item, &[call.argument(2), item.clone(), index.clone()]);
                    vec![once.with(&call.argument(2)), item.clone(), index]
                }
                "sort" | "sort_by" | "order" | "dedup" => vec![item.clone(), item.clone()],
                _ => vec![item.clone(), index],
            };
            made.join(&self.apply(callee, &item, &offered));
        }
        // Any others, as of `zip` or of a test's `invariant`, get what is not known.
        for callee in call.arguments.iter().enumerate().filter(|(at, _)| *at != 1).map(|(_, it)| it) {
            self.apply(callee, &Shape::unknown(), &[Shape::unknown(), Shape::unknown(), Shape::unknown()]);
        }
        made
    }

    fn operator(&mut self, call: &Call) -> Option<Shape> {
        let (left, right) = (call.argument(0), call.argument(1));
        let both = |sort| call.arguments.iter().all(|it| it.is(sort));
        let either = |sort| left.is(sort) || right.is(sort);
        Some(match call.name {
            "==" | "!=" | "contains" => {
                call.arguments.iter().for_each(|side| self.note_comparison(side));
                self.tells_apart |= call.name == "contains" && left.parts.iter().any(|part| part.is_closed());
                Shape::of(Sort::Flag)
            }
            "<" | "<=" | ">" | ">=" => {
                let is_amount = |it: &Shape| {
                    !it.parts.is_empty() && it.parts.iter().all(|part| matches!(part.schema().form, Form::Quantity))
                };
                if both(Sort::Text) && call.arguments.iter().any(is_amount) {
                    let slip =
                        Slip::new(Evidence::Likely, "this compares amounts as texts, so \"9Gi\" is more than \"10Gi\"");
                    self.sites.slip(call.spot, call.name, slip.remedy("put `quantity(…)` around one side"));
                }
                Shape::of(Sort::Flag)
            }
            "!" => Shape::of(Sort::Flag),
            ".." | "..=" => Shape::list(Shape::of(Sort::Number)),
            "+" if either(Sort::Text) && !left.may_be(Sort::List) && !left.is_unknown => left.spliced(&right),
            "+" | "-" | "*" | "/" | "%" | "**" if both(Sort::Number) => Shape::of(Sort::Number),
            "+" if [&left, &right].iter().any(|it| it.may_be(Sort::List) || it.may_be(Sort::Map)) => {
                let mut sum = left.with(&right);
                sum.forget_texts();
                sum
            }
            _ if rhai::is_valid_identifier(call.name) => return None,
            _ => Shape::unknown(),
        })
    }

    /// A script that compares something with the name of a kind may have a branch for each.
    pub fn note_comparison(&mut self, side: &Shape) {
        let names_kind = |shape: &Shape| {
            shape.whole_texts().any(|(text, _)| self.kinds.is_some_and(|kinds| kinds.named(text).is_some()))
        };
        self.tells_apart = self.tells_apart || names_kind(side) || side.items.as_deref().is_some_and(names_kind);
    }
}

fn keys_of(map: &Shape) -> Shape {
    let is_open = map.is_unknown || map.others.is_some() || !map.parts.is_empty();
    let known = map.fields.iter().map(|(key, field)| Shape::text(key, field.spot));
    known.chain(is_open.then(|| Shape::of(Sort::Text))).collect()
}

/// A key whose value is `()` takes the field away.
fn merged(mut map: Shape, changes: &Shape) -> Shape {
    let mut added = changes.clone();
    for (name, change) in &changes.fields {
        if change.shape.is_unset() {
            map.fields.remove(name);
        } else if let Some(held) = map.fields.get_mut(name).filter(|_| change.shape.is(Sort::Map)) {
            held.shape = merged((*held.shape).clone(), &change.shape).kept();
            added.fields.remove(name);
        }
    }
    map.with(&added)
}
