// Fills in a Secret of the service-account-token type with a token, its namespace and the root
// certificate, and deletes the Secret when the ServiceAccount that it names is gone.

const CONTROLS = #{
    apiVersion: "v1", kind: "Secret",
    fields: #{ type: "kubernetes.io/service-account-token", "metadata.deletionTimestamp": () },
};

const NOTE = "kubernetes.io/service-account";

fn reconcile(secret) {
    // A token made for an earlier account of the same name is not handed on to the new one.
    let notes = secret.metadata.annotations;
    let account = resolve(#{ kind: "ServiceAccount", name: notes[`${NOTE}.name`], uid: notes[`${NOTE}.uid`] });
    if account == () {
        delete(secret);
        return;
    }
    let certificate = lookup("ConfigMap", "kube-root-ca.crt", #{ namespace: "kube-system" })?.data?["ca.crt"];
    patch(secret, #{
        metadata: #{ annotations: notes.plus(`${NOTE}.uid`, account.metadata.uid) },
        data: #{
            token: secret.data?.token ?? random_secret(48).to_base64(),
            namespace: secret.metadata.namespace.to_base64(),
            "ca.crt": certificate?.to_base64() ?? secret.data?["ca.crt"],
        },
    });
}
