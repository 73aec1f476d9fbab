fn on_disk() { read_certificate(read_file("tls/web.crt")) }

fn test_it_is_renewed_before_it_ends_and_no_sooner() {
    apply_file("manifests");
    settle();
    let first = on_disk();
    assert_eq([first.names, first.issuer], [["web.localhost", "127.0.0.1"], "Local authority"]);
    invariant("it never expires", || on_disk().not_after > now());
    advance("59d");
    assert_eq(on_disk().sha256, first.sha256);
    advance("2d");
    assert_eq(on_disk().not_after, first.not_after + duration("60d"));
    advance("200d");
}

fn test_a_new_name_gets_a_new_certificate() {
    apply_file("manifests");
    settle();
    patch(lookup("Certificate", "web"), #{ spec: #{ names: ["shop.localhost"] } });
    settle();
    assert_eq(on_disk().names, ["shop.localhost"]);
}
