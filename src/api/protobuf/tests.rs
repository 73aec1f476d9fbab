use fastrand::Rng;

use super::*;

fn put_varint(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn number(field: u32, value: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    put_varint(&mut bytes, u64::from(field) << 3);
    put_varint(&mut bytes, value as u64);
    bytes
}

fn text(field: u32, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    put_varint(&mut bytes, u64::from(field) << 3 | 2);
    put_varint(&mut bytes, content.as_ref().len() as u64);
    bytes.extend_from_slice(content.as_ref());
    bytes
}

fn message(field: u32, fields: &[Vec<u8>]) -> Vec<u8> {
    text(field, fields.concat())
}

fn body(api_version: &str, kind: &str, fields: &[Vec<u8>]) -> Vec<u8> {
    [MAGIC.to_vec(), message(1, &[text(1, api_version), text(2, kind)]), message(2, fields)].concat()
}

fn deployment() -> Vec<u8> {
    let labels = message(11, &[text(1, "app"), text(2, "web")]);
    let metadata = message(1, &[text(1, "web"), text(3, ""), number(7, 0), message(8, &[]), labels]);
    let limits = message(8, &[message(1, &[text(1, "cpu"), message(2, &[text(1, "500m")])])]);
    let probe =
        message(10, &[message(1, &[message(3, &[message(1, &[number(1, 1), number(2, 0), text(3, "http")])])])]);
    let container = message(2, &[text(1, "main"), text(3, "sh"), text(3, ""), limits, probe]);
    let pod = message(2, &[container, number(4, -1), text(999, "from a later release")]);
    body("apps/v1", "Deployment", &[metadata, message(2, &[number(1, 0), message(3, &[pod]), number(7, 0)])])
}

#[test]
fn a_body_gives_the_tree_that_its_json_would() {
    let container = value!({
        "name": "main",
        "command": ["sh", ""],
        "resources": { "limits": { "cpu": "500m" } },
        "livenessProbe": { "tcpSocket": { "port": "http" } },
    });
    let expected = map! {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": { "name": "web", "labels": { "app": "web" } },
        "spec": { "replicas": 0, "template": { "spec": { "containers": [container], "terminationGracePeriodSeconds": -1 } } },
    };
    assert_eq!(decode(&deployment()), Ok(expected));
}

#[test]
fn a_schema_that_nests_without_end_is_refused() {
    let nested = (0..2000).fold(Vec::new(), |inner, _| text(28, inner));
    let versions = message(7, &[message(4, &[text(1, nested)])]);
    let definition = body("apiextensions.k8s.io/v1", "CustomResourceDefinition", &[message(2, &[versions])]);
    assert_eq!(decode(&definition), Err(ProtobufError::TooDeep));
}

#[test]
fn damaged_bodies_are_refused_or_give_a_tree_that_json_can_carry() {
    let (mut refused, mut read) = (0, 0);
    for seed in 0..5000 {
        let (mut random, mut bytes) = (Rng::with_seed(seed), deployment());
        for _ in 0..random.usize(1..4) {
            let place = random.usize(MAGIC.len()..bytes.len());
            match random.u8(..8) {
                0 => bytes.truncate(place + 1),
                1 => bytes.insert(place, random.u8(..)),
                2 => drop(bytes.splice(place..place, [0xff; 9])),
                _ => bytes[place] = random.u8(..),
            }
        }
        match decode(&bytes) {
            Ok(object) => {
                read += 1;
                assert_eq!(
                    json::parse(json::to_string(&object).as_bytes()).unwrap(),
                    Value::Map(object),
                    "seed {seed}"
                );
            }
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 1000 && read > 100, "{refused} refused, {read} read");
}
