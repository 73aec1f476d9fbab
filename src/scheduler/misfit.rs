//! Why a Pod doesn't fit a Node, and why it fits none.

use std::collections::BTreeMap;
use std::fmt;

use crate::object::Str;

/// Each reads after a number of Nodes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug, thiserror::Error)]
pub enum Misfit {
    #[error("cordoned")]
    Cordoned,
    #[error("with the untolerated taint {0}")]
    Tainted(Str),
    #[error("not matching the Pod's node affinity or selector")]
    NotSelected,
    #[error("out of reach of the volume of claim {0}")]
    VolumeElsewhere(Str),
    #[error("with no volume for claim {0}")]
    NoVolume(Str),
    #[error("Too many pods")]
    Full,
    #[error("Insufficient {0}")]
    Insufficient(Str),
    #[error("with host port {0} in use")]
    PortTaken(i64),
    #[error("not matching the Pod's affinity to other Pods")]
    Affinity,
    #[error("ruled out by the Pod's anti-affinity")]
    AntiAffinity,
    #[error("ruled out by another Pod's anti-affinity")]
    Repelled,
    #[error("ruled out by the Pod's topology spread constraints")]
    Spread,
}

impl Misfit {
    /// Whether removing Pods from the Node could help.
    pub fn is_crowding(&self) -> bool {
        *self >= Self::Full && *self != Self::Affinity
    }
}

/// How many Nodes failed for each reason.
#[derive(Default, Debug)]
pub struct Explanation(BTreeMap<Misfit, usize>);

impl Explanation {
    pub fn add(&mut self, misfit: Misfit, nodes: usize) {
        if nodes > 0 {
            *self.0.entry(misfit).or_default() += nodes;
        }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("no nodes available to schedule pods");
        }
        let reasons: Vec<_> = self.0.iter().map(|(misfit, nodes)| format!("{nodes} {misfit}")).collect();
        write!(f, "0/{} nodes are available: {}.", self.0.values().sum::<usize>(), reasons.join(", "))
    }
}
