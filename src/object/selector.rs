//! Label selectors, from their text and from their place in an object.

use std::fmt;
use std::str::FromStr;

use super::{Str, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Requirement {
    pub key: Str,
    pub operator: Operator,
    pub values: Vec<Str>,
}

/// Every requirement must hold, so the default selects everything.
#[derive(Clone, Default, PartialEq, Eq, Hash, Debug)]
pub struct Selector(pub Vec<Requirement>);

#[derive(Clone, PartialEq, Eq, Debug, thiserror::Error)]
#[error("can't read the selector at `{at}`: {expected}")]
pub struct SelectorError {
    pub at: String,
    pub expected: &'static str,
}

impl Requirement {
    /// From `{key, operator, values}`, as in `matchExpressions`.
    pub fn from_value(expression: &Value) -> Result<Self, SelectorError> {
        let operator = match expression["operator"].str() {
            "In" => Operator::In,
            "NotIn" => Operator::NotIn,
            "Exists" => Operator::Exists,
            "DoesNotExist" => Operator::DoesNotExist,
            "Gt" => Operator::Gt,
            "Lt" => Operator::Lt,
            other => return Err(SelectorError { at: other.into(), expected: "use In, NotIn, Exists or DoesNotExist" }),
        };
        let values = expression["values"].items().iter().map(Value::text).collect();
        Ok(Self { key: expression["key"].text(), operator, values })
    }

    /// Whether a label with this value, or none, meets the requirement.
    pub fn accepts(&self, label: Option<&str>) -> bool {
        let listed = || label.is_some_and(|label| self.values.iter().any(|value| value == label));
        let order = || Some(label?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
        }
    }
}

impl Selector {
    /// From a plain map of labels, as a Service has.
    pub fn from_labels(labels: &Value) -> Self {
        let equals = |(key, value): &(Str, Value)| Requirement {
            key: key.clone(),
            operator: Operator::In,
            values: vec![value.text()],
        };
        Self(labels.entries().iter().map(equals).collect())
    }

    /// From `{matchLabels, matchExpressions}`. Null selects everything here: where it means nothing, check first.
    pub fn from_value(selector: &Value) -> Result<Self, SelectorError> {
        let mut all = Self::from_labels(&selector["matchLabels"]);
        for expression in selector["matchExpressions"].items() {
            all.0.push(Requirement::from_value(expression)?);
        }
        Ok(all)
    }

    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &Value) -> bool {
        self.0.iter().all(|requirement| requirement.accepts(labels[requirement.key.as_str()].as_str()))
    }
}

/// Reads `tier=web,env in (a, b),!old`.
impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_brackets = false;
        let terms = text.split(|c| {
            in_brackets = (in_brackets || c == '(') && c != ')';
            c == ',' && !in_brackets
        });
        terms.map(|term| parse_requirement(term.trim())).collect::<Result<_, _>>().map(Self)
    }
}

fn parse_requirement(term: &str) -> Result<Requirement, SelectorError> {
    let fail = |expected| SelectorError { at: term.into(), expected };
    let in_word = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    let (negated, rest) = term.strip_prefix('!').map_or((false, term), |rest| (true, rest.trim_start()));
    let (key, rest) = rest.split_at(rest.find(|c| !in_word(c)).unwrap_or(rest.len()));
    if key.is_empty() {
        return Err(fail("a requirement starts with a label's key"));
    }
    let rest = rest.trim_start();
    let single =
        [("==", Operator::In), ("=", Operator::In), ("!=", Operator::NotIn), (">", Operator::Gt), ("<", Operator::Lt)];
    let listed = [("in", Operator::In), ("notin", Operator::NotIn)];
    let starting = |signs: &[(&str, Operator)]| {
        signs.iter().find_map(|(sign, operator)| Some((*operator, rest.strip_prefix(sign)?.trim())))
    };
    let (operator, values) = if rest.is_empty() {
        (if negated { Operator::DoesNotExist } else { Operator::Exists }, vec![])
    } else if negated {
        return Err(fail("nothing may follow `!key`"));
    } else if let Some((operator, value)) = starting(&single) {
        (operator, vec![value])
    } else if let Some((operator, list)) = starting(&listed) {
        let list = list.strip_prefix('(').and_then(|list| list.strip_suffix(')'));
        (operator, list.ok_or_else(|| fail("put the values in brackets"))?.split(',').map(str::trim).collect())
    } else {
        return Err(fail("use =, !=, in or notin"));
    };
    if values.iter().any(|value| value.contains(|c| !in_word(c) || c == '/')) {
        return Err(fail("a label's value has only letters, digits, '-', '_' and '.'"));
    }
    if matches!(operator, Operator::Gt | Operator::Lt) && values.iter().any(|value| value.parse::<i64>().is_err()) {
        return Err(fail("compare with a whole number"));
    }
    Ok(Requirement { key: key.into(), operator, values: values.into_iter().map(Str::new).collect() })
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match (self.operator, self.values.len()) {
            (Operator::In, 1) => write!(f, "{key}={values}"),
            (Operator::NotIn, 1) => write!(f, "{key}!={values}"),
            (Operator::In, _) => write!(f, "{key} in ({values})"),
            (Operator::NotIn, _) => write!(f, "{key} notin ({values})"),
            (Operator::Exists, _) => write!(f, "{key}"),
            (Operator::DoesNotExist, _) => write!(f, "!{key}"),
            (Operator::Gt, _) => write!(f, "{key}>{values}"),
            (Operator::Lt, _) => write!(f, "{key}<{values}"),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.iter().map(Requirement::to_string).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_selects_what_it_says() {
        let labels = value!({ "tier": "web", "n": "3" });
        let selects = |text: &str| text.parse::<Selector>().unwrap().matches(&labels);
        for text in ["", "tier==web", "tier in (db, web),n>2", "env!=prod", "env notin (a)", "!env", " tier "] {
            assert!(selects(text), "{text}");
        }
        for text in ["tier=db", "tier=", "tier notin (web,db)", "env", "n<3"] {
            assert!(!selects(text), "{text}");
        }
    }

    #[test]
    fn broken_text_is_refused() {
        for text in ["tier in (web", "=web", "a=b,", "!a=b", "a b", "a=b c", "n>x"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
