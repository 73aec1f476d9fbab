//! Reads of fields: after a dot, and in the paths and filters that functions take.

use super::calls::Call;
use super::flow::Flow;
use super::part::Part;
use super::shape::{HOLE, Shape, Sort};
use super::sites::{Doubt, Evidence, Slip};
use super::syntax::Spot;
use crate::object::{Path, PathStep, nearest};

/// Rhai gives these to lists and texts too.
const PROPERTIES: [&str; 3] = ["len", "is_empty", "tag"];
const MOST_LISTED: usize = 12;

/// For a field that none of these parts has.
pub fn unknown_field(parts: &[&Part], name: &str) -> Slip {
    let names = || parts.iter().flat_map(|part| part.declared()).map(|field| field.name.as_str());
    let message = format!("{} has no field `{}`", parts[0].kind(), parts[0].path_to(name));
    let slip = Slip::new(Evidence::Schema, message).meant(nearest(name, names()));
    match parts.iter().find_map(|part| found_below(part, name)) {
        Some(path) if slip.meant.is_none() => slip.meant(Some(&path)),
        _ if parts.len() == 1 && (1..=MOST_LISTED).contains(&names().count()) => {
            slip.remedy(format!("it has {}", names().collect::<Vec<_>>().join(", ")))
        }
        _ => slip.remedy("`setpoint lsp` offers the fields as you type"),
    }
}

/// The shortest path to a field of this name in the records below, as from a Deployment's `spec` to `containers`.
fn found_below(part: &Part, name: &str) -> Option<String> {
    const DEEPEST: usize = 3;
    let mut level = vec![(String::new(), part.schema())];
    for _ in 0..DEEPEST {
        let below = level.iter().flat_map(|(path, schema)| {
            schema.declared().iter().map(move |field| (format!("{path}{}.", field.name), &field.schema))
        });
        level = below.collect();
        if let Some((path, _)) = level.iter().find(|(_, schema)| schema.declared().iter().any(|it| it.name == name)) {
            return Some(format!("{path}{name}"));
        }
    }
    None
}

impl Flow<'_> {
    /// `from.name`.
    pub fn read(&mut self, from: &Shape, name: &str, spot: Spot, doubt: Doubt) -> Shape {
        let found = from.field(name);
        if self.kinds.is_none() {
            return if PROPERTIES.contains(&name) { found.with(&Shape::unknown()) } else { found };
        }
        let takes = |part: &Part| part.schema().keeps(name) && !(part.is_of_any_kind() && part.is_object());
        let fits = from.fields.contains_key(name)
            || from.parts.iter().any(|part| takes(part) || part.schema().field(name).is_some());
        if fits || PROPERTIES.contains(&name) {
            self.sites.doubt(spot, name, Doubt::Fits);
            return if fits { found } else { Shape::unknown() };
        }
        let records: Vec<&Part> = from.parts.iter().filter(|part| part.sorts() == [Sort::Map]).collect();
        let is_open = from.is_unknown || from.others.is_some() || records.iter().any(|part| !part.is_closed());
        self.sites.doubt(spot, name, if is_open { Doubt::Unknown } else { doubt });
        let own = nearest(name, from.fields.keys().map(|key| &**key));
        let slip = match () {
            () if !records.is_empty() => {
                let slip = unknown_field(&records, name);
                if slip.meant.is_none() { slip.meant(own) } else { slip }
            }
            () if from.is_made(Sort::Map) => {
                Slip::new(Evidence::OwnMap, format!("this map has no `{name}`")).meant(own)
            }
            () if from.is(Sort::List) => Slip::new(Evidence::Sort, format!("this is a list, so it has no `{name}`"))
                .remedy(format!("take an item, as with `[0]`, or every item's with `.pluck(\"{name}\")`")),
            // Texts and numbers have properties of Rhai's.
            () if from.may_be(Sort::Text) || from.may_be(Sort::Number) => return Shape::unknown(),
            () => return found,
        };
        self.sites.slip(spot, name, slip);
        found
    }

    /// What is at any of these paths. A key that meets a list is looked up in its items.
    pub fn follow_paths(&mut self, from: &Shape, paths: &Shape) -> Shape {
        // Among several texts, one may be there for another purpose, as in a list of pairs.
        let doubt = if paths.texts.len() > 1 || paths.is_unknown { Doubt::Unknown } else { Doubt::None };
        let known = paths.texts.iter().map(|(path, spot)| self.follow_path(from, path, *spot, doubt));
        known.chain((paths.is_unknown || !paths.parts.is_empty()).then(Shape::unknown)).collect()
    }

    pub fn follow_path(&mut self, from: &Shape, text: &str, spot: Option<Spot>, doubt: Doubt) -> Shape {
        let path = match (text.parse::<Path>(), spot) {
            (Ok(path), _) => path,
            (Err(error), Some(spot)) if doubt == Doubt::None && !text.contains(HOLE) => {
                let slip = Slip::new(Evidence::Certain, format!("{text:?} is not a path")).remedy(error.expected);
                self.sites.slip(spot, text, slip);
                return Shape::unknown();
            }
            _ => return Shape::unknown(),
        };
        let mut value = from.clone();
        for step in path.steps() {
            let mut read = |from: &Shape, key: &str| match spot {
                _ if key.contains(HOLE) => Shape::unknown(),
                Some(spot) => {
                    self.offer(spot, key, from);
                    self.read(from, key, spot, doubt)
                }
                None => from.field(key),
            };
            value = match step {
                PathStep::Key(key) => read(&flattened(&value), key),
                PathStep::Position(_) => value.item(),
                PathStep::Having(key, _) => {
                    read(&value.item(), key);
                    value.item()
                }
            };
        }
        value
    }

    /// A map of paths to tests, for items of this shape.
    pub fn check_filter(&mut self, items: &Shape, filter: &Shape) {
        for (path, test) in &filter.fields {
            if &**path == "any" && test.shape.item().may_be(Sort::Map) {
                self.check_filter(items, &test.shape.item());
            } else {
                self.follow_path(items, path, test.spot, Doubt::None);
            }
        }
    }

    /// Each of a list of paths, as `wake` takes.
    pub fn check_paths(&mut self, items: &Shape, paths: &Shape) {
        paths.item().texts.iter().for_each(|(path, spot)| drop(self.follow_path(items, path, *spot, Doubt::None)));
    }

    /// The library's functions that take paths. Gives the result of those that don't just select items.
    pub fn with_paths(&mut self, call: &Call) -> Option<Shape> {
        let (first, second) = (call.argument(0), call.argument(1));
        let (items, has_more) = (first.item(), call.arguments.len() > 2);
        match call.name {
            "satisfies" => self.check_filter(&first, &second),
            "where" | "without" if has_more => drop(self.follow_paths(&items, &second)),
            "where" | "without" | "count" => self.check_filter(&items, &second),
            "total" | "total_quantity" | "of_address_family" => drop(self.follow_paths(&items, &second)),
            "get_path" => return Some(self.follow_paths(&first, &second)),
            "pluck" => return Some(Shape::list(flattened(&self.follow_paths(&items, &second)))),
            "reshape" => return Some(Shape::list(self.reshaped(&items, &second))),
            "order_by" => {
                let keys = second.item();
                self.check_paths(&items, &second);
                for name in ["lowest", "highest", "commonest"] {
                    self.check_paths(&items, &Shape::list(keys.field(name)));
                }
                ["first", "last"].iter().for_each(|name| self.check_filter(&items, &keys.field(name)));
            }
            "partition_by" => {
                self.check_paths(&items, &second);
                return Some(Shape::list(Shape::list(items)));
            }
            "shard" | "group_by" => {
                self.follow_paths(&items, &second);
                let group = Shape::list(items);
                return Some(match call.name {
                    "shard" => Shape::list(group),
                    _ => Shape::keyed(&Shape::of(Sort::Text), &group),
                });
            }
            _ => {}
        }
        None
    }

    /// What `reshape` makes of one item.
    fn reshaped(&mut self, item: &Shape, pattern: &Shape) -> Shape {
        let mut made = pattern.clone();
        made.fields.values_mut().for_each(|field| field.shape = self.reshaped(item, &field.shape).kept());
        made.items = made.items.map(|items| self.reshaped(item, &items).kept());
        made.forget_texts();
        for (text, spot) in &pattern.texts {
            match text.strip_prefix('$').filter(|path| !path.starts_with('$')) {
                Some(path) => made.join(&self.follow_path(item, path, *spot, Doubt::None)),
                None if text.starts_with(HOLE) => made.is_unknown = true,
                None => {}
            }
        }
        made
    }
}

/// A list's items, and any other value as it is.
fn flattened(value: &Shape) -> Shape {
    match () {
        () if !value.may_be(Sort::List) => value.clone(),
        () if value.is(Sort::List) => flattened(&value.item()),
        () => value.item().with(value),
    }
}
