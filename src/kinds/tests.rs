//! Whatever is sent for whichever kind, the answer is an object or a list of errors.

use fastrand::Rng;
use jiff::Timestamp;

use super::{Form, Kind, Part, Registry, Schema};
use crate::object::{Map, Object, Value, yaml};

const SAMPLES: [&str; 5] = [
    include_str!("../../tests/outside/differential/extensions.yaml"),
    include_str!("../../tests/outside/differential/network.yaml"),
    include_str!("../../tests/outside/differential/pods.yaml"),
    include_str!("../../tests/outside/differential/settings.yaml"),
    include_str!("../../tests/outside/differential/workloads.yaml"),
];
const NUMBERS: [i64; 8] = [0, 1, -1, 65_536, i32::MAX as i64, i32::MIN as i64, i64::MAX, i64::MIN];
const TEXTS: [&str; 16] = [
    "",
    "a",
    "é",
    "aé/é.é-",
    "-1",
    "99999999999999999999%",
    "1e99",
    "0.1n",
    "None",
    "Indexed",
    "::1",
    "1-3,,7-",
    "* * * * *",
    "self[",
    "9999-12-31T23:59:59Z",
    "0001-01-01T00:00:00Z",
];

/// A value that mostly fits the schema, so that it gets as far as validation.
fn arbitrary(random: &mut Rng, schema: Option<&Schema>, depth: u32) -> Value {
    let count = if depth == 0 { 0 } else { random.usize(..4) };
    let text = |random: &mut Rng| TEXTS[random.usize(..TEXTS.len())];
    match schema.map(|schema| &schema.form).filter(|_| random.u8(..20) > 0) {
        Some(Form::Record(record)) => {
            let picked: Vec<_> = (0..count).filter_map(|_| random.choice(record.fields())).collect();
            picked
                .iter()
                .map(|field| (&field.name, arbitrary(random, Some(&field.schema), depth - 1)))
                .collect::<Map>()
                .into()
        }
        Some(Form::Map(values)) => {
            (0..count).map(|_| (text(random), arbitrary(random, Some(values), depth - 1))).collect::<Map>().into()
        }
        Some(Form::List(list)) => (0..count).map(|_| arbitrary(random, Some(&list.items), depth - 1)).collect(),
        Some(Form::Bool) => random.bool().into(),
        Some(Form::Int32 | Form::Int64 | Form::Float) => NUMBERS[random.usize(..NUMBERS.len())].into(),
        Some(_) => text(random).into(),
        None => [Value::Null, value!([null]), value!({}), Value::Float(0.5), Value::Int(-1)][random.usize(..5)].clone(),
    }
}

fn mutate(random: &mut Rng, value: &mut Value, schema: Option<&Schema>) {
    match value {
        Value::Map(map) if !map.is_empty() && random.u8(..8) > 0 => {
            let known = schema.and_then(|schema| {
                if let Form::Record(record) = &schema.form { random.choice(record.fields()) } else { None }
            });
            let key = known
                .filter(|_| random.u8(..4) == 0)
                .map_or(&map.entries()[random.usize(..map.len())].0, |field| &field.name)
                .clone();
            mutate(random, map.entry(&key), schema.and_then(|schema| schema.field(&key)));
        }
        Value::List(list) if !list.is_empty() && random.u8(..8) > 0 => {
            let index = random.usize(..list.len());
            mutate(random, &mut list.to_mut()[index], schema.and_then(Schema::items));
        }
        _ => *value = arbitrary(random, schema, 3),
    }
}

/// As the store takes a write, and then as the API shows the result. `None` if it is refused.
fn admit(kind: &Kind, mut body: Map, old: Option<&Object>, part: Part) -> Option<Object> {
    let now = Timestamp::UNIX_EPOCH;
    kind.conform(&mut body, None).ok()?;
    let mut object = kind.to_stored(Object(body));
    object.set_at(&["metadata", "namespace"], kind.namespaced.then_some("differential"));
    object.set_at(&["metadata", "uid"], "uid");
    kind.prepare(&mut object, old, part, now);
    kind.validate(&object, old, part).is_empty().then_some(())?;
    kind.warnings(&object, old);
    kind.scale_of(&kind.present(object.clone()));
    assert_eq!(kind.cells(&object, now).len(), kind.columns().len(), "{}", kind.name);
    Some(object)
}

/// A definition whose `spec` has this rule, and whose one column has this path.
fn definition(rule: &str, column: &str) -> Map {
    let fields = map! {
        "n": { "type": "integer" },
        "size": { "type": "string", "maxLength": 20 },
        "if": { "type": "boolean" },
        "at": { "type": "string", "format": "date-time" },
        "list": { "type": "array", "maxItems": 9, "items": { "type": "integer" } },
    };
    let spec = map! { "type": "object", "properties": fields, "x-kubernetes-validations": [{ "rule": rule }] };
    let version = map! {
        "name": "v1", "served": true, "storage": true,
        "schema": { "openAPIV3Schema": { "type": "object", "properties": { "spec": spec } } },
        "additionalPrinterColumns": [{ "name": "It", "type": "string", "jsonPath": column }],
    };
    let names = map! { "kind": "Thing", "plural": "things" };
    map! {
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": { "name": "things.a.io" },
        "spec": { "group": "a.io", "scope": "Cluster", "names": names, "versions": [version] },
    }
}

/// Whether one object passes the rule. `None` if the definition itself is refused.
fn passes(rule: &str, column: &str) -> Option<bool> {
    let kinds = Registry::new();
    let stored = admit(&*kinds.named("CustomResourceDefinition")?, definition(rule, column), None, Part::Main)?;
    kinds.redefine(None, Some(&stored));
    let spec = map! { "n": 2, "size": "1Gi", "if": true, "at": "2030-01-02T03:04:05Z", "list": [1, 2, 3] };
    let thing = map! { "apiVersion": "a.io/v1", "kind": "Thing", "metadata": { "name": "a" }, "spec": spec };
    Some(admit(&kinds.named("Thing").unwrap(), thing, None, Part::Main).is_some())
}

#[test]
fn rules_see_fields_in_their_types_and_a_broken_rule_is_refused_with_its_definition() {
    let cases = [
        ("self.n == 2 && self.__if__", Some(true)),
        ("self.n > 2", Some(false)),
        ("self.list.all(x, x > 0) && self.list.sum() == 6 && self.list.isSorted()", Some(true)),
        ("self.list.max() < 3", Some(false)),
        ("quantity(self.size).isGreaterThan(quantity('1000Mi'))", Some(true)),
        ("self.at > timestamp('2031-01-01T00:00:00Z')", Some(false)),
        ("self.list[7] == 1", Some(false)),
        ("self.n / 0 == 1", Some(false)),
        // A rule about change holds for a new object.
        ("self.n != oldSelf.n", Some(true)),
        ("self.n >", None),
        ("self.missing == 1", None),
    ];
    for (rule, expected) in cases {
        assert_eq!(passes(rule, ".spec.n"), expected, "{rule}");
    }
}

#[test]
fn no_rule_or_column_makes_a_parser_panic() {
    const RULE: &str = "self oldSelf .n .size .list .at x 1 -1 9223372036854775807 1u 0.5 'é' '\\ \" ( ) [ ] { } , : ? .? ! - + * / % \
        == < && in has( size( .all(x, .map(x, .sum() .min() .substring( .charAt( .matches( int( quantity( duration( null";
    const COLUMN: &str = ".spec .list .n . .. .* [ ] [?(@ )] == != ' \\ é 0 -1 -9223372036854775808 : *";
    let (mut random, mut valid) = (Rng::with_seed(2), 0);
    let mut soup = |words: &str| {
        let words: Vec<&str> = words.split_whitespace().collect();
        (0..random.usize(1..7)).map(|_| words[random.usize(..words.len())]).collect::<String>()
    };
    for _ in 0..rounds() * 5 {
        valid += usize::from(passes(&format!("self{} == {}", soup(RULE), soup(RULE)), ".spec").is_some());
        valid += usize::from(passes("true", &format!(".spec{}", soup(COLUMN))).is_some());
    }
    assert!(valid > rounds(), "only {valid} were valid");
}

fn rounds() -> usize {
    std::env::var("FUZZ_ROUNDS").map_or(100, |rounds| rounds.parse().unwrap())
}

#[test]
fn no_object_makes_a_kind_panic_and_what_is_stored_is_stable() {
    let (kinds, mut random, mut accepted) = (Registry::new(), Rng::with_seed(1), 0);
    let rounds = rounds();
    for sample in SAMPLES.iter().flat_map(|text| yaml::read_all(text).unwrap()) {
        let kind = kinds.find(sample["apiVersion"].str(), sample["kind"].str()).unwrap();
        let stored =
            admit(&kind, sample.as_map().unwrap().clone(), None, Part::Main).unwrap_or_else(|| panic!("{sample}"));
        if kind.name == "CustomResourceDefinition" {
            kinds.redefine(None, Some(&stored));
        }
        for _ in 0..rounds {
            let mut body = Value::from(kind.present(stored.clone()));
            (0..random.u8(1..4)).for_each(|_| mutate(&mut random, &mut body, Some(kind.schema())));
            let body = body.map_mut().clone();
            admit(&kind, body.clone(), Some(&stored), Part::Main);
            admit(&kind, body.clone(), Some(&stored), Part::Status);
            let Some(made) = admit(&kind, body, None, Part::Main) else { continue };
            accepted += 1;
            if kind.name == "CustomResourceDefinition" {
                Registry::new().redefine(None, Some(&made));
            }
            let again = admit(&kind, kind.present(made.clone()).0, Some(&made), Part::Main);
            assert_eq!(again.as_ref(), Some(&made), "writing back what was read must change nothing");
        }
    }
    assert!(accepted > rounds * 5, "only {accepted} were accepted");
}
