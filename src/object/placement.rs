//! Where a Pod may run, as far as a Pod and a Node alone can say: node selectors, taints and tolerations.

use super::{Map, Requirement, Selector, Value};

/// A `nodeSelectorTerms` holder: a Node must meet one term, and all of that term's requirements.
#[derive(Clone, Default, Debug)]
pub struct NodeSelector(Option<Vec<NodeTerm>>);

#[derive(Clone, Debug)]
pub struct NodeTerm {
    labels: Selector,
    /// Requirements on `metadata.name`, the only field that a term may name.
    name: Vec<Requirement>,
}

impl NodeTerm {
    /// A term that is empty or can't be read selects no Node, and so is `None`.
    pub fn from_value(term: &Value) -> Option<Self> {
        let read = |field: &str| term[field].items().iter().map(|it| Requirement::from_value(it).ok()).collect();
        let (labels, name): (Option<Vec<_>>, Option<Vec<_>>) = (read("matchExpressions"), read("matchFields"));
        let term = Self { labels: Selector(labels?), name: name? };
        (!term.labels.is_everything() || !term.name.is_empty()).then_some(term)
    }

    pub fn matches(&self, node: &Map) -> bool {
        let metadata = &node["metadata"];
        self.labels.matches(&metadata["labels"]) && self.name.iter().all(|it| it.accepts(metadata["name"].as_str()))
    }
}

impl NodeSelector {
    /// Null selects every Node.
    pub fn from_value(selector: &Value) -> Self {
        let terms = || selector["nodeSelectorTerms"].items().iter().filter_map(NodeTerm::from_value).collect();
        Self((!selector.is_null()).then(terms))
    }

    pub fn matches(&self, node: &Map) -> bool {
        self.0.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(node)))
    }

    /// The one Node that can match, if the selector names it, as a DaemonSet's Pods do.
    pub fn only_node(&self) -> Option<&str> {
        let [term] = self.0.as_deref()? else { return None };
        let pinning = |it: &&Requirement| it.operator == super::Operator::In && it.values.len() == 1;
        Some(&term.name.iter().find(pinning)?.values[0])
    }
}

pub fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let covers = |field: &str| toleration[field].is_empty() || toleration[field] == taint[field];
    covers("effect")
        && covers("key")
        && (toleration["operator"] == "Exists" || toleration["value"].str() == taint["value"].str())
}

/// The Node's taints of these effects that none of `tolerations` covers.
pub fn untolerated<'a>(
    node: &'a Map,
    tolerations: &'a [Value],
    effects: &'a [&str],
) -> impl Iterator<Item = &'a Value> {
    let taints = node["spec"]["taints"].items().iter().filter(|taint| effects.contains(&taint["effect"].str()));
    taints.filter(|taint| !tolerations.iter().any(|toleration| tolerates(toleration, taint)))
}

/// Whether the Node's name, labels and taints let a Pod with this spec go there.
pub fn admits(node: &Map, spec: &Value) -> bool {
    let required = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    (spec["nodeName"].is_empty() || spec["nodeName"] == node["metadata"]["name"])
        && spec["nodeSelector"].entries().iter().all(|(key, value)| node["metadata"]["labels"][key.as_str()] == *value)
        && NodeSelector::from_value(required).matches(node)
        && untolerated(node, spec["tolerations"].items(), &["NoSchedule", "NoExecute"]).next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_must_meet_one_whole_term() {
        let node = map! { "metadata": { "name": "a", "labels": { "cores": "8" } } };
        let selects = |terms| NodeSelector::from_value(&value!({ "nodeSelectorTerms": (terms) })).matches(&node);
        let cores = |operator: &str| value!([{ "key": "cores", "operator": operator, "values": ["4"] }]);
        let named = value!([{ "key": "metadata.name", "operator": "In", "values": ["a"] }]);
        assert!(selects(value!([{ "matchExpressions": cores("Lt") }, { "matchExpressions": cores("Gt") }])));
        assert!(!selects(value!([{ "matchExpressions": cores("Lt"), "matchFields": &named }])));
        assert!(selects(value!([{ "matchFields": &named }])));
        assert!(!selects(value!([{}])));
        assert!(NodeSelector::from_value(&Value::Null).matches(&node));
    }

    #[test]
    fn a_toleration_covers_what_it_leaves_out() {
        let taint = value!({ "key": "team", "value": "red", "effect": "NoSchedule" });
        let tolerations = [
            value!({ "operator": "Exists" }),
            value!({ "key": "team", "value": "red" }),
            value!({ "key": "team", "value": "blue" }),
            value!({ "key": "team", "operator": "Exists", "effect": "NoExecute" }),
        ];
        assert_eq!(tolerations.map(|toleration| tolerates(&toleration, &taint)), [true, true, false, false]);
    }
}
