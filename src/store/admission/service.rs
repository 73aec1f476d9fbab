//! Gives each Service its address and node ports, and keeps any two from having the same.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Request;
use crate::kinds::{has_health_port, has_node_ports};
use crate::object::{FieldError, Map, Object, ObjectKey, Problem, Value};
use crate::store::change::Change;
use crate::store::client::Store;
use crate::store::refusal::{Reason, Refusal};

const NODE_PORTS: RangeInclusive<u32> = 30_000..=32_767;
/// The start of each range is given out last, so that numbers which users choose there stay free.
const SPARED_PORTS: u32 = 86;
const SPARED_ADDRESSES: u32 = 256;

/// What no two Services may share.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Allocation {
    Address(u32),
    Port(u32),
}

#[derive(Default)]
pub struct Allocator {
    /// Writes that allocate take turns, from choosing a number until it is in `holders`.
    turn: Mutex<()>,
    holders: Mutex<HashMap<Allocation, ObjectKey>>,
}

pub fn for_api_server(store: &Store) -> Map {
    map! {
        "metadata": {
            "name": "kubernetes",
            "namespace": "default",
            "labels": { "component": "apiserver", "provider": "kubernetes" },
        },
        "spec": {
            "clusterIP": Ipv4Addr::from(*addresses(store).start()).to_string(),
            "ports": [{ "name": "https", "port": 443 }],
        },
    }
}

fn addresses(store: &Store) -> RangeInclusive<u32> {
    let range = store.network().services;
    u32::from(range.network()) + 1..=u32::from(range.broadcast()) - 1
}

/// What a Service holds, each with the field that names it.
fn holdings(spec: &Value) -> Vec<(String, Allocation)> {
    let port = |number: &Value| Some(Allocation::Port(u32::try_from(number.as_int()?).unwrap_or(u32::MAX)));
    let address = spec["clusterIP"].str().parse::<Ipv4Addr>().ok().map(|address| Allocation::Address(address.into()));
    let ports = spec["ports"].items().iter().enumerate();
    let ports = ports.map(|(index, entry)| (format!("spec.ports[{index}].nodePort"), port(&entry["nodePort"])));
    let single = [("spec.clusterIPs", address), ("spec.healthCheckNodePort", port(&spec["healthCheckNodePort"]))];
    let all = ports.chain(single.map(|(field, held)| (field.to_owned(), held)));
    all.filter_map(|(field, held)| Some((field, held?))).collect()
}

impl Allocator {
    pub fn observe(&self, change: &Change) {
        let mut holders = self.holders.lock();
        for (_, held) in change.old.iter().flat_map(|old| holdings(&old["spec"])) {
            holders.remove(&held);
        }
        for (_, held) in change.new.iter().flat_map(|new| holdings(&new["spec"])) {
            holders.insert(held, change.key.clone());
        }
    }

    pub fn complete<'a>(&'a self, request: &mut Request<'a>, service: &mut Object) -> Result<(), Refusal> {
        if request.old.is_some_and(|old| old["spec"].ptr_eq(&service["spec"])) {
            return Ok(());
        }
        request.locks.push(self.turn.lock());
        let (store, spec) = (request.store, service["spec"].clone());
        let mut own: Vec<Allocation> = holdings(&spec).into_iter().map(|(_, held)| held).collect();
        if spec["type"] != "ExternalName" && spec["clusterIP"].is_empty() && spec["clusterIPs"].is_empty() {
            let address = self.pick(store, addresses(store), SPARED_ADDRESSES, Allocation::Address, &mut own)?;
            let address = Value::from(Ipv4Addr::from(address).to_string());
            service.child("spec").set("clusterIPs", vec![address.clone()]);
            service.child("spec").set("clusterIP", address);
        }
        let mut free_port = || self.pick(store, NODE_PORTS, SPARED_PORTS, Allocation::Port, &mut own).map(i64::from);
        if has_node_ports(&spec) && spec["allocateLoadBalancerNodePorts"].as_bool() != Some(false) {
            let mut ports = spec["ports"].items().to_vec();
            for index in 0..ports.len() {
                if ports[index]["nodePort"].is_null() {
                    // One port under two protocols has one node port.
                    let twins = ports.iter().filter(|other| other["port"] == ports[index]["port"]);
                    let shared = twins.filter_map(|twin| twin["nodePort"].as_int()).next();
                    ports[index].map_mut().set("nodePort", shared.map_or_else(&mut free_port, Ok)?);
                }
            }
            service.child("spec").set_or_remove("ports", Some(ports).filter(|ports| !ports.is_empty()));
        }
        if has_health_port(&spec) && spec["healthCheckNodePort"].is_null() {
            service.child("spec").set("healthCheckNodePort", free_port()?);
        }
        Ok(())
    }

    /// A free number, looked for from a random place so that a freed one is not given out again at once.
    fn pick(
        &self,
        store: &Store,
        range: RangeInclusive<u32>,
        spared: u32,
        sort: fn(u32) -> Allocation,
        own: &mut Vec<Allocation>,
    ) -> Result<u32, Refusal> {
        let (first, last) = (range.start() + spared, *range.end());
        let start = first + (store.random() % u64::from(last - first)) as u32;
        let holders = self.holders.lock();
        let mut candidates = (start..=last).chain((*range.start()..start).rev());
        let free = candidates.find(|number| !holders.contains_key(&sort(*number)) && !own.contains(&sort(*number)));
        own.extend(free.map(sort));
        free.ok_or_else(|| {
            let what = if range == NODE_PORTS { "node port" } else { "Service address" };
            Refusal::new(Reason::InternalError, format!("every {what} is in use; delete a Service"))
        })
    }

    /// Checks the numbers that the writer chose.
    pub fn check(&self, request: &Request, service: &Object) -> Result<(), Refusal> {
        let (spec, range) = (&service["spec"], request.store.network().services);
        let outside = || format!("must be in {range}, the range of this state folder; leave it out to be given one");
        let mut causes = Vec::new();
        if spec["clusterIP"].str().contains(':') {
            causes.push(FieldError::new("spec.clusterIPs", Problem::Invalid, outside()));
        }
        let holders = self.holders.lock();
        let mut seen = Vec::new();
        for (index, (field, held)) in holdings(spec).into_iter().enumerate() {
            let why = match (held, holders.get(&held)) {
                (_, Some(holder)) if *holder != request.write.key => format!("is already allocated to {holder}"),
                (Allocation::Address(address), _) if !addresses(request.store).contains(&address) => outside(),
                (Allocation::Port(port), _) if !NODE_PORTS.contains(&port) => "must be between 30000 and 32767".into(),
                _ => {
                    let with_node_port = spec["ports"].items().iter().filter(|port| !port["nodePort"].is_null());
                    let protocol = with_node_port.map(|port| port["protocol"].str()).nth(index).unwrap_or("TCP");
                    if !seen.contains(&(held, protocol)) {
                        seen.push((held, protocol));
                        continue;
                    }
                    "is used twice in this Service".into()
                }
            };
            causes.push(FieldError::new(field, Problem::Invalid, why));
        }
        if causes.is_empty() { Ok(()) } else { Err(Refusal::invalid(&request.write.key, causes)) }
    }
}
