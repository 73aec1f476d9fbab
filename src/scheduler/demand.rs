//! What a Pod takes from its Node: resources and host ports.

use std::cell::RefCell;
use std::sync::Arc;

use crate::kinds::pod::resources;
use crate::object::{Str, Value};

/// Thousandths of each resource. There are few, so a list beats a map.
#[derive(Clone, Default, PartialEq, Eq, Debug)]
pub struct Amounts(Vec<(Str, i128)>);

impl Amounts {
    pub fn from_value(list: &Value) -> Self {
        Self(resources::amounts(list).map(|(name, amount)| (name, amount.millis().into())).collect())
    }

    pub fn of(&self, resource: &str) -> i128 {
        self.0.iter().find(|(name, _)| name == resource).map_or(0, |(_, amount)| *amount)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Str, i128)> {
        self.0.iter()
    }

    /// `sign` is 1 or -1.
    pub fn add(&mut self, other: &Self, sign: i64) {
        for (resource, amount) in &other.0 {
            let amount = amount * i128::from(sign);
            match self.0.iter_mut().find(|(name, _)| name == resource) {
                Some((_, sum)) => *sum += amount,
                None => self.0.push((resource.clone(), amount)),
            }
        }
    }
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct HostPort {
    /// Empty for every address.
    address: Str,
    protocol: Str,
    pub number: i64,
}

impl HostPort {
    pub fn clashes_with(&self, other: &Self) -> bool {
        let overlap = self.address.is_empty() || other.address.is_empty() || self.address == other.address;
        overlap && self.number == other.number && self.protocol == other.protocol
    }
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Demand {
    pub amounts: Amounts,
    pub ports: Vec<HostPort>,
}

impl Demand {
    /// The Pods of one template come in a row, and share one.
    pub fn of(spec: &Value) -> Arc<Self> {
        thread_local! {
            static LAST: RefCell<Option<([Value; 4], Arc<Demand>)>> = const { RefCell::new(None) };
        }
        let parts = ["containers", "initContainers", "overhead", "resources"].map(|field| &spec[field]);
        LAST.with_borrow_mut(|last| match last {
            Some((known, demand)) if known.iter().eq(parts) => demand.clone(),
            _ => last.insert((parts.map(Value::clone), Arc::new(Self::work_out(spec)))).1.clone(),
        })
    }

    fn work_out(spec: &Value) -> Self {
        let requests = resources::requests(spec).into_iter().filter(|(_, amount)| !amount.is_zero());
        let amounts = Amounts(requests.map(|(name, amount)| (name, amount.millis().into())).collect());
        let sidecars = spec["initContainers"].items().iter().filter(|it| it["restartPolicy"] == "Always");
        let ports = spec["containers"].items().iter().chain(sidecars).flat_map(|it| it["ports"].items());
        let ports = ports.filter(|port| port["hostPort"].int() > 0).map(|port| HostPort {
            address: if port["hostIP"] == "0.0.0.0" { Str::default() } else { port["hostIP"].text() },
            protocol: port["protocol"].text(),
            number: port["hostPort"].int(),
        });
        Self { amounts, ports: ports.collect() }
    }
}
