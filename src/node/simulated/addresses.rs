//! Hands out the addresses of a range, none twice at a time.

use std::net::Ipv4Addr;

use foldhash::HashSet;

use crate::object::{Str, Value};

pub struct Addresses {
    first: u32,
    size: u32,
    last_given: u32,
    in_use: HashSet<Ipv4Addr>,
}

impl Addresses {
    pub fn new(network: [u8; 4], prefix: u32) -> Self {
        Self { first: u32::from_be_bytes(network), size: 1 << (32 - prefix), last_given: 0, in_use: HashSet::default() }
    }

    pub fn note(&mut self, address: &Value, is_in_use: bool) {
        match address.str().parse() {
            Ok(address) if is_in_use => self.in_use.insert(address),
            Ok(address) => self.in_use.remove(&address),
            Err(_) => false,
        };
    }

    /// A full range starts to repeat itself.
    pub fn take(&mut self) -> Str {
        let mut address = Ipv4Addr::from(self.first);
        for _ in 0..self.size {
            self.last_given = (self.last_given + 1) % self.size;
            address = Ipv4Addr::from(self.first + self.last_given);
            if !matches!(address.octets()[3], 0 | 255) && self.in_use.insert(address) {
                break;
            }
        }
        Str::unique(&address.to_string())
    }
}
