//! What the functions of Kubernetes' CEL library do, subject by subject.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::net::IpAddr;

use cel::Value;
use cel::objects::Key;
use ipnet::IpNet;

use super::operand::Operand::{self, Cidr, Flag, Format, Int, Ip, List, Map, Number, Optional, Text, Version};
use super::operand::{Added, optional};
use crate::kinds::names;
use crate::kinds::schema::formats::has_format;
use crate::kinds::schema::pattern::compile_pattern;
use crate::kinds::schema::url::Url;
use crate::object::Quantity;

type Outcome = Result<Value, String>;
type Subject = fn(&str, &[Operand], &[Value]) -> Outcome;

const SUBJECTS: [(Subject, &str); 9] = [
    (patterns, "matches find findAll"),
    (lists, "isSorted min max sum first last sets.contains sets.equivalent sets.intersects optional.unwrap unwrapOpt"),
    (maps, "@entries @entry @merge"),
    (urls, "url isURL getScheme getHost getHostname getPort getEscapedPath getQuery"),
    (
        addresses,
        "ip isIP ip.isCanonical family isUnspecified isLoopback isLinkLocalMulticast isLinkLocalUnicast \
        isGlobalUnicast cidr isCIDR containsIP containsCIDR masked prefixLength",
    ),
    (quantities, "quantity isQuantity sign isInteger asInteger asApproximateFloat add sub"),
    (versions, "semver isSemver major minor patch"),
    (comparisons, "isGreaterThan isLessThan compareTo"),
    (formats, "format.named validate"),
];
const FORMATS: [&str; 13] = [
    "dns1123Label",
    "dns1123Subdomain",
    "dns1035Label",
    "qualifiedName",
    "dns1123LabelPrefix",
    "dns1123SubdomainPrefix",
    "dns1035LabelPrefix",
    "labelValue",
    "uri",
    "uuid",
    "byte",
    "date",
    "datetime",
];
const WRONG_TYPES: &str = "it does not take these arguments";

/// All but those that share their name with a function of the crate's.
pub fn names() -> impl Iterator<Item = String> {
    let plain = SUBJECTS.iter().flat_map(|(_, names)| names.split(' ')).map(String::from);
    plain.chain(FORMATS.iter().map(|name| format!("format.{name}")))
}

/// `operands` and `values` are the same arguments.
pub fn call(name: &str, operands: &[Operand], values: &[Value]) -> Outcome {
    let subject = match name {
        "indexOf" | "lastIndexOf" => lists,
        "string" => addresses,
        _ => SUBJECTS
            .iter()
            .find(|(_, names)| names.split(' ').any(|it| it == name))
            .map_or(formats as Subject, |it| it.0),
    };
    subject(name, operands, values)
}

fn patterns(name: &str, operands: &[Operand], _: &[Value]) -> Outcome {
    let [Text(text), Text(source), ref more @ ..] = *operands else { return Err(WRONG_TYPES.into()) };
    let pattern = compile_pattern(source).ok_or("not a regular expression")?;
    let all = |most: i64| pattern.find_iter(text).take(most.try_into().unwrap_or(usize::MAX)).map(|it| it.as_str());
    Ok(match (name, more) {
        ("matches", []) => pattern.is_match(text).into(),
        ("find", []) => all(1).next().unwrap_or("").into(),
        ("findAll", []) => all(-1).collect::<Vec<_>>().into(),
        ("findAll", [Int(most)]) => all(*most).collect::<Vec<_>>().into(),
        _ => return Err(WRONG_TYPES.into()),
    })
}

fn lists(name: &str, operands: &[Operand], values: &[Value]) -> Outcome {
    let order = |a: &Value, b: &Value| match (a, b) {
        (Value::Bytes(a), Value::Bytes(b)) => a.cmp(b),
        _ => a.partial_cmp(b).unwrap_or(Ordering::Equal),
    };
    let covers = |all: &[Value], some: &[Value]| some.iter().all(|item| all.contains(item));
    let place = |found: Option<usize>| Value::Int(found.map_or(-1, |place| place as i64));
    Ok(match (name, operands) {
        ("isSorted", [List(items)]) => items.is_sorted_by(|a, b| order(a, b).is_le()).into(),
        ("min", [List(items)]) => items.iter().min_by(|a, b| order(a, b)).ok_or("the list is empty")?.clone(),
        ("max", [List(items)]) => items.iter().max_by(|a, b| order(a, b)).ok_or("the list is empty")?.clone(),
        ("sum", [List([])]) => Value::Int(0),
        ("sum", [List([first, rest @ ..])]) => {
            rest.iter().try_fold(first.clone(), |sum, item| sum + item.clone()).map_err(|error| error.to_string())?
        }
        ("indexOf", [List(items), _]) => place(items.iter().position(|item| *item == values[1])),
        ("lastIndexOf", [List(items), _]) => place(items.iter().rposition(|item| *item == values[1])),
        ("first", [List(items)]) => optional(items.first().cloned()),
        ("last", [List(items)]) => optional(items.last().cloned()),
        ("optional.unwrap" | "unwrapOpt", [List(items)]) => {
            let held = |item| if let Optional(held) = Operand::of(item) { held.cloned() } else { None };
            items.iter().filter_map(held).collect::<Vec<_>>().into()
        }
        ("sets.contains", [List(all), List(some)]) => covers(all, some).into(),
        ("sets.equivalent", [List(a), List(b)]) => (covers(a, b) && covers(b, a)).into(),
        ("sets.intersects", [List(a), List(b)]) => a.iter().any(|item| b.contains(item)).into(),
        _ => return Err(WRONG_TYPES.into()),
    })
}

/// What loops with two variables are made of. No rule can spell these names.
fn maps(name: &str, operands: &[Operand], values: &[Value]) -> Outcome {
    let pair = |key: Value, value: &Value| vec![key, value.clone()];
    Ok(match (name, operands) {
        ("@entries", [List(items)]) => {
            (0..).zip(*items).map(|(at, it)| pair(Value::Int(at), it)).collect::<Vec<_>>().into()
        }
        ("@entries", [Map(map)]) => map.map.iter().map(|(key, it)| pair(key.into(), it)).collect::<Vec<_>>().into(),
        ("@entry", [_, _]) => {
            let key: Key = values[0].clone().try_into().map_err(|_| WRONG_TYPES)?;
            HashMap::from([(key, values[1].clone())]).into()
        }
        ("@merge", [List(parts)]) => {
            let mut merged: HashMap<Key, Value> = HashMap::new();
            for part in *parts {
                let Map(part) = Operand::of(part) else { return Err("each entry must be a map".into()) };
                if part.map.iter().any(|(key, value)| merged.insert(key.clone(), value.clone()).is_some()) {
                    return Err("two entries have the same key".into());
                }
            }
            merged.into()
        }
        _ => return Err("a loop takes a list or a map".into()),
    })
}

fn urls(name: &str, operands: &[Operand], _: &[Value]) -> Outcome {
    Ok(match (name, operands) {
        ("isURL", [Text(text)]) => Url::parse(text).is_some().into(),
        ("url", [Text(text)]) => Added::Url(Url::parse(text).ok_or("not a URL or an absolute path")?).into(),
        ("getScheme", [Operand::Url(url)]) => url.scheme.as_str().into(),
        ("getHost", [Operand::Url(url)]) => url.host.as_str().into(),
        ("getHostname", [Operand::Url(url)]) => url.hostname_and_port().0.into(),
        ("getPort", [Operand::Url(url)]) => url.hostname_and_port().1.into(),
        ("getEscapedPath", [Operand::Url(url)]) => url.escaped_path().into(),
        ("getQuery", [Operand::Url(url)]) => {
            let mut query: HashMap<String, Vec<String>> = HashMap::new();
            for (key, value) in form_urlencoded::parse(url.query.as_bytes()) {
                query.entry(key.into()).or_default().push(value.into());
            }
            query.into()
        }
        _ => return Err(WRONG_TYPES.into()),
    })
}

fn addresses(name: &str, operands: &[Operand], _: &[Value]) -> Outcome {
    // IPv4 spelt as IPv6 is refused, as it could be taken for either.
    let ip = |text: &str| text.parse().ok().filter(|ip: &IpAddr| ip.to_canonical() == *ip).ok_or("not an IP address");
    let cidr = |text: &str| {
        let (address, length) = text.split_once('/').unwrap_or((text, ""));
        let length = length.parse().ok().filter(|number: &u8| number.to_string() == length);
        ip(address).ok().zip(length).and_then(|(ip, length)| IpNet::new(ip, length).ok()).ok_or("not a CIDR range")
    };
    let is_link_local = |ip: &IpAddr| match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    Ok(match (name, operands) {
        ("isIP", [Text(text)]) => ip(text).is_ok().into(),
        ("ip", [Text(text)]) => Added::Ip(ip(text)?).into(),
        ("ip.isCanonical", [Text(text)]) => (ip(text)?.to_string() == *text).into(),
        ("string", [Ip(ip)]) => ip.to_string().into(),
        ("family", [Ip(ip)]) => Value::Int(if ip.is_ipv4() { 4 } else { 6 }),
        ("isUnspecified", [Ip(ip)]) => ip.is_unspecified().into(),
        ("isLoopback", [Ip(ip)]) => ip.is_loopback().into(),
        ("isLinkLocalUnicast", [Ip(ip)]) => is_link_local(ip).into(),
        ("isLinkLocalMulticast", [Ip(IpAddr::V4(ip))]) => ip.octets().starts_with(&[224, 0, 0]).into(),
        ("isLinkLocalMulticast", [Ip(IpAddr::V6(ip))]) => (ip.segments()[0] & 0xff0f == 0xff02).into(),
        ("isGlobalUnicast", [Ip(ip)]) => {
            let is_special = ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || is_link_local(ip);
            (!is_special && *ip != std::net::Ipv4Addr::BROADCAST).into()
        }
        ("isCIDR", [Text(text)]) => cidr(text).is_ok().into(),
        ("cidr", [Text(text)]) => Added::Cidr(cidr(text)?).into(),
        ("string", [Cidr(range)]) => range.to_string().into(),
        ("ip", [Cidr(range)]) => Added::Ip(range.addr()).into(),
        ("masked", [Cidr(range)]) => Added::Cidr(range.trunc()).into(),
        ("prefixLength", [Cidr(range)]) => Value::Int(range.prefix_len().into()),
        ("containsIP", [Cidr(range), Ip(ip)]) => range.contains(ip).into(),
        ("containsIP", [Cidr(range), Text(text)]) => range.contains(&ip(text)?).into(),
        ("containsCIDR", [Cidr(range), Cidr(inner)]) => range.contains(inner).into(),
        ("containsCIDR", [Cidr(range), Text(text)]) => range.contains(&cidr(text)?).into(),
        _ => return Err(WRONG_TYPES.into()),
    })
}

fn quantities(name: &str, operands: &[Operand], _: &[Value]) -> Outcome {
    let parse = |text: &str| text.parse::<Quantity>().map_err(|error| error.to_string());
    // Sums are worked out in decimal, so that 100m and 200m make 300m.
    let exact = |operand: &Operand| match operand {
        Number(amount) => parse(&amount.to_string()),
        Int(amount) => Ok(Quantity::from_units(*amount)),
        _ => Err(WRONG_TYPES.into()),
    };
    let is_integer = |amount: f64| amount.fract() == 0.0 && amount.abs() <= i64::MAX as f64;
    Ok(match (name, operands) {
        ("isQuantity", [Text(text)]) => parse(text).is_ok().into(),
        ("quantity", [Text(text)]) => parse(text)?.as_float().into(),
        ("sign", [Number(amount)]) => Value::Int(i64::from(*amount > 0.0) - i64::from(*amount < 0.0)),
        ("isInteger", [Number(amount)]) => is_integer(*amount).into(),
        ("asInteger", [Number(amount)]) if is_integer(*amount) => Value::Int(*amount as i64),
        ("asInteger", [Number(_)]) => return Err("the quantity is no whole number".into()),
        ("asApproximateFloat", [Number(amount)]) => (*amount).into(),
        ("add", [a, b]) => (exact(a)? + exact(b)?).as_float().into(),
        ("sub", [a, b]) => (exact(a)? - exact(b)?).as_float().into(),
        _ => return Err(WRONG_TYPES.into()),
    })
}

fn versions(name: &str, operands: &[Operand], _: &[Value]) -> Outcome {
    let parsed = || {
        let text = match operands {
            [Text(text)] | [Text(text), Flag(false)] => (*text).into(),
            [Text(text), Flag(true)] => normalized(text),
            _ => return Err(WRONG_TYPES),
        };
        // Versions that differ only in their build are equal.
        let version = semver::Version::parse(&text).map_err(|_| "not a semantic version")?;
        Ok(semver::Version { build: semver::BuildMetadata::EMPTY, ..version })
    };
    Ok(match (name, operands) {
        ("isSemver", [Text(_), ..]) => parsed().is_ok().into(),
        ("semver", _) => Added::Version(parsed()?).into(),
        ("major", [Version(version)]) => Value::Int(version.major as i64),
        ("minor", [Version(version)]) => Value::Int(version.minor as i64),
        ("patch", [Version(version)]) => Value::Int(version.patch as i64),
        _ => return Err(WRONG_TYPES.into()),
    })
}

/// `v1.02` as `1.2.0`.
fn normalized(version: &str) -> String {
    let version = version.strip_prefix('v').unwrap_or(version);
    let (numbers, rest) = version.split_at(version.find(['-', '+']).unwrap_or(version.len()));
    let plain = |part: &str| part.parse::<u64>().map_or(part.into(), |number| number.to_string());
    let mut parts: Vec<String> = numbers.split('.').map(plain).collect();
    if parts.len() < 3 && rest.is_empty() {
        parts.resize(3, "0".into());
    }
    parts.join(".") + rest
}

fn comparisons(name: &str, operands: &[Operand], _: &[Value]) -> Outcome {
    let order = match operands {
        [Number(a), Number(b)] => a.total_cmp(b),
        [Version(a), Version(b)] => a.cmp(b),
        _ => return Err(WRONG_TYPES.into()),
    };
    Ok(match name {
        "isGreaterThan" => order.is_gt().into(),
        "isLessThan" => order.is_lt().into(),
        _ => Value::Int(order as i64),
    })
}

fn formats(name: &str, operands: &[Operand], _: &[Value]) -> Outcome {
    Ok(match (name, operands) {
        ("format.named", [Text(name)]) => {
            optional(FORMATS.contains(name).then(|| Added::Format((*name).into()).into()))
        }
        ("validate", [Format(format), Text(text)]) => optional(fault(text, format).map(|why| vec![why].into())),
        (_, []) if FORMATS.contains(&name.trim_start_matches("format.")) => {
            Added::Format(name.replace("format.", "")).into()
        }
        _ => return Err(WRONG_TYPES.into()),
    })
}

fn fault(text: &str, format: &str) -> Option<String> {
    if let Some(whole) = format.strip_suffix("Prefix") {
        // A prefix may end in a dash, since more follows.
        let completed = text.strip_suffix('-').filter(|start| !start.is_empty()).map(|start| format!("{start}a"));
        return fault(completed.as_deref().unwrap_or(text), whole);
    }
    let syntax = match format {
        "dns1123Label" => names::dns_label,
        "dns1123Subdomain" => names::dns_subdomain,
        "dns1035Label" => names::host_label,
        "qualifiedName" => names::qualified,
        "labelValue" => names::label_value,
        _ => return (!has_format(text, format)).then(|| format!("must be in the format {format}")),
    };
    syntax(text).err().map(String::from)
}
