// Gives each Node a range of Pod addresses that no other Node has: a /24 out of 10.128.0.0/9.

const CONTROLS = #{ apiVersion: "v1", kind: "Node", fields: #{ "spec.podCIDR": () }, serial: true };

const RANGES = 32768;

fn reconcile(node) {
    // Starting from a place that depends on the name finds a free range in a try or two, however many Nodes there are.
    let start = hash_number(node.metadata.name, RANGES);
    for step in 0..RANGES {
        let number = (start + step) % RANGES;
        let range = `10.${128 + number / 256}.${number % 256}.0/24`;
        if count("Node", #{ fields: #{ "spec.podCIDR": range }, wake: false }) == 0 {
            patch(node, #{ spec: #{ podCIDR: range, podCIDRs: [range] } });
            return;
        }
    }
    throw `all ${RANGES} Pod ranges are taken; delete Nodes that are no longer in use`;
}
