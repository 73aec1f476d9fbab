//! Tests on an object's fields: the API's field selectors and scripts' `where`.

use std::cmp::Ordering;
use std::fmt;

use super::path::spelt;
use super::{Map, Path, SelectorError, Str, Value};

/// Where a path leads to several values, one that passes is enough.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Test {
    /// One of these values. Null stands for a missing field.
    Among(Vec<Value>),
    /// As `Among`, for many texts, which are sorted.
    AmongTexts(Vec<Str>),
    /// The whole object passes one of these. The test's path is not used.
    AnyOf(Vec<Filter>),
    /// The object is a Node whose labels and taints admit a Pod with this spec. The test's path is not used.
    Admits(Value),
    /// A field selector's `=`: the value as text, with a missing field read as `""`, `0` or `false`.
    Spelt(Str),
    Below(Value),
    Above(Value),
    Not(Box<Test>),
}

/// Every test must pass, so the default lets everything through.
#[derive(Clone, Default, PartialEq, Eq, Hash, Debug)]
pub struct Filter(pub Vec<(Path, Test)>);

impl Test {
    fn passes(&self, path: &Path, object: &Map) -> bool {
        let missing = || !path.any(object, |_| true);
        match self {
            Self::Among(wanted) => {
                path.any(object, |found| wanted.contains(found)) || (wanted.iter().any(Value::is_null) && missing())
            }
            Self::AmongTexts(wanted) => {
                path.any(object, |found| found.as_text().is_some_and(|text| wanted.binary_search(text).is_ok()))
            }
            Self::AnyOf(filters) => filters.iter().any(|filter| filter.matches(object)),
            Self::Admits(spec) => super::placement::admits(object, spec),
            Self::Spelt(text) => path.any(object, |found| spelt(found, text)) || (spells_zero(text) && missing()),
            Self::Below(bound) => path.any(object, |found| order(found, bound) == Some(Ordering::Less)),
            Self::Above(bound) => path.any(object, |found| order(found, bound) == Some(Ordering::Greater)),
            Self::Not(test) => !test.passes(path, object),
        }
    }

    /// The one text that a passing field must have, if there is one: an index can find those.
    pub fn required_text(&self) -> Option<&str> {
        match self {
            Self::Among(wanted) if wanted.len() == 1 => wanted[0].as_str(),
            Self::Spelt(text) if !spells_zero(text) && text != "true" && text.parse::<i64>().is_err() => Some(text),
            _ => None,
        }
    }

    fn among(wanted: &Value) -> Self {
        const MOST_SCANNED: usize = 8;
        let Value::List(all) = wanted else { return Self::Among(vec![wanted.clone()]) };
        if all.len() <= MOST_SCANNED || all.iter().any(|one| one.as_str().is_none()) {
            return Self::Among(all.to_vec());
        }
        let mut texts: Vec<Str> = all.iter().map(Value::text).collect();
        texts.sort_unstable();
        Self::AmongTexts(texts)
    }

    /// Reads a script's test: a value, `()`, an array of values, or a map of `not`, `below` and `above`.
    fn from_value(path: &Path, test: &Value) -> Result<Vec<Self>, SelectorError> {
        let among = Self::among;
        let Value::Map(comparisons) = test else { return Ok(vec![among(test)]) };
        if comparisons.is_empty() {
            return Err(SelectorError {
                at: path.to_string(),
                expected: "an empty map tests nothing; for unset, write ()",
            });
        }
        let comparison = |(name, operand): &(Str, Value)| match (name.as_str(), operand) {
            ("not", Value::Map(_)) => match &mut Self::from_value(path, operand)?[..] {
                [inner] => Ok(Self::Not(Box::new(inner.clone()))),
                _ => Err(SelectorError { at: path.to_string(), expected: "`not` takes one test" }),
            },
            ("not", _) => Ok(Self::Not(Box::new(among(operand)))),
            ("below" | "above", _) if operand.as_str().is_none() && operand.as_float().is_none() => {
                Err(SelectorError { at: format!("{path}: {name}"), expected: "compare with a number or a text" })
            }
            ("below", _) => Ok(Self::Below(operand.clone())),
            ("above", _) => Ok(Self::Above(operand.clone())),
            _ => Err(SelectorError {
                at: format!("{path}: {name}"),
                expected: "compare with `not`, `below` or `above`; for a nested field, write its whole path as the key",
            }),
        };
        comparisons.iter().map(comparison).collect()
    }
}

fn spells_zero(text: &str) -> bool {
    matches!(text, "" | "0" | "false")
}

fn order(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Str(a), Value::Str(b)) => Some(a.cmp(b)),
        _ => number_in(a)?.partial_cmp(&number_in(b)?),
    }
}

/// Beside a number, a timestamp counts as its seconds since 1970.
fn number_in(value: &Value) -> Option<f64> {
    value.as_float().or_else(|| Some(super::time::parse(value)?.as_duration().as_secs_f64()))
}

impl Filter {
    /// Reads a map of paths to tests, such as `{"status.phase": {"not": ["Succeeded", "Failed"]}}`.
    /// Under `any` may stand a list of such maps, of which one must pass.
    pub fn from_map(tests: &Map) -> Result<Self, SelectorError> {
        let mut filter = Self::default();
        for (key, test) in tests {
            let path: Path = key.parse()?;
            if key == "any" && !test.is_empty() && test[0].as_map().is_some() {
                let stray = || SelectorError { at: key.to_string(), expected: "each of its choices is a filter" };
                let choices = test.items().iter().map(|choice| Self::from_map(choice.as_map().ok_or_else(stray)?));
                filter.0.push((path, Test::AnyOf(choices.collect::<Result<_, _>>()?)));
                continue;
            }
            filter.0.extend(Test::from_value(&path, test)?.into_iter().map(|test| (path.clone(), test)));
        }
        Ok(filter)
    }

    /// Reads `spec.nodeName=a,status.phase!=Failed`. `path_of` says where a field is, if it can be selected on.
    pub fn from_field_selector(text: &str, path_of: impl Fn(&str) -> Option<Path>) -> Result<Self, SelectorError> {
        let mut escaped = false;
        let terms = text.split(|c| {
            let splits = c == ',' && !escaped;
            escaped = c == '\\' && !escaped;
            splits
        });
        let read = |term: &str| {
            let fail = |expected| SelectorError { at: term.into(), expected };
            let (field, value) = term.split_once('=').ok_or_else(|| fail("write field=value or field!=value"))?;
            let (field, negated) = field.strip_suffix('!').map_or((field, false), |field| (field, true));
            let value = if negated { value } else { value.strip_prefix('=').unwrap_or(value) };
            let path = path_of(field.trim()).ok_or_else(|| fail("field label not supported"))?;
            let test = Test::Spelt(value.replace("\\,", ",").replace("\\=", "=").replace("\\\\", "\\").into());
            Ok((path, if negated { Test::Not(Box::new(test)) } else { test }))
        };
        terms.filter(|term| !term.is_empty()).map(read).collect::<Result<_, _>>().map(Self)
    }

    pub fn matches(&self, object: &Map) -> bool {
        self.0.iter().all(|(path, test)| test.passes(path, object))
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Among(wanted) => {
                let spell = |value: &Value| if value.is_null() { "unset".into() } else { value.to_string() };
                f.write_str(&wanted.iter().map(spell).collect::<Vec<_>>().join(" or "))
            }
            Self::AmongTexts(wanted) => write!(f, "one of {} values", wanted.len()),
            Self::AnyOf(filters) => write!(f, "one of {} filters", filters.len()),
            Self::Admits(_) => f.write_str("open to the Pod"),
            Self::Spelt(text) => write!(f, "{text:?}"),
            Self::Below(bound) => write!(f, "below {bound}"),
            Self::Above(bound) => write!(f, "above {bound}"),
            Self::Not(test) => write!(f, "not {test}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scripts_tests_compare_values_and_absence() {
        let pod = map! { "phase": "Running", "n": 3, "tags": ["a", "b"], "at": "1970-01-01T00:01:00Z" };
        let passes = |tests: &Map| Filter::from_map(tests).unwrap().matches(&pod);
        let passing = [
            map! { "phase": ["Pending", "Running"], "gone": null },
            map! { "phase": { "not": "Failed" }, "n": { "above": 2, "below": 4 }, "at": { "below": 61 } },
            map! { "tags": "b", "n": { "not": null }, "gone": { "not": { "above": 1 } } },
        ];
        let failing = [map! { "phase": null }, map! { "tags": { "not": "a" } }, map! { "gone": { "below": 1 } }];
        assert_eq!(passing.each_ref().map(passes), [true; 3]);
        assert_eq!(failing.each_ref().map(passes), [false; 3]);
        let many = |last: &str| map! { "phase": ["z", "y", "x", "w", "v", "u", "t", "s", last] };
        let either = |n: i64| map! { "any": [{ "phase": "Failed" }, { "n": n }] };
        assert_eq!(
            [many("Running"), many("r"), either(3), either(4)].each_ref().map(passes),
            [true, false, true, false]
        );
        assert!(Filter::from_map(&map! { "status": { "phase": "Running" } }).is_err());
    }

    #[test]
    fn a_field_selector_reads_a_missing_field_as_zero() {
        let node = map! { "name": "a,b", "cordoned": true };
        let passes = |text| Filter::from_field_selector(text, |field| field.parse().ok()).unwrap().matches(&node);
        let selectors = ["name==a\\,b,cordoned=true", "other=,flag=false", "name!=", "other!=", "cordoned=false"];
        assert_eq!(selectors.map(passes), [true, true, true, false, false]);
    }
}
