// Fills in a Secret of the service-account-token type with a token, its namespace and the root
// certificate, and deletes the Secret when the ServiceAccount that it names is gone.

const CONTROLS = #{
    apiVersion: "v1", kind: "Secret",
    fields: #{ type: "kubernetes.io/service-account-token", "metadata.deletionTimestamp": () },
};

fn reconcile(secret) {
    let account = account_of(secret, #{ wake: ["metadata.uid"] }) ?? account_of(secret, #{ fresh: true });
    if account == () {
        delete(secret);
        return;
    }
    let certificate = lookup("ConfigMap", "kube-root-ca.crt", #{ namespace: "kube-system" })?.data?["ca.crt"];
    patch(secret, #{
        metadata: #{ annotations: #{ "kubernetes.io/service-account.uid": account.metadata.uid } },
        data: #{
            token: secret.data?.token ?? random_secret(48).to_base64(),
            namespace: secret.metadata.namespace.to_base64(),
            "ca.crt": certificate?.to_base64() ?? secret.data?["ca.crt"],
        },
    });
}

// A token made for an earlier account of the same name is not handed on to the new one.
fn account_of(secret, options) {
    let notes = secret.metadata.annotations;
    let account = lookup("ServiceAccount", notes["kubernetes.io/service-account.name"], options);
    let uid = account?.metadata?.uid;
    if (notes["kubernetes.io/service-account.uid"] ?? uid) == uid { account }
}
