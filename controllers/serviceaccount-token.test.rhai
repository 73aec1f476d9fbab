import "lib/testing" as t;

fn test_a_token_is_made_once_and_goes_with_its_account() {
    apply(t::object("v1", "ServiceAccount", "robot", #{}));
    let metadata = #{ annotations: #{ "kubernetes.io/service-account.name": "robot" } };
    apply(t::object("v1", "Secret", "key", #{ type: "kubernetes.io/service-account-token", metadata: metadata }));
    settle();
    let token = lookup("Secret", "key").data.token;
    restart();
    settle();
    assert_eq([lookup("Secret", "key").data.token, token.from_base64().len()], [token, 48]);
    delete(lookup("ServiceAccount", "robot"));
    settle();
    assert_eq(count("Secret"), 0);
}
