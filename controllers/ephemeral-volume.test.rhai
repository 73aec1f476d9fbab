import "lib/testing" as t;

fn test_a_pods_ephemeral_claim_comes_and_goes_with_it() {
    let scratch = #{ name: "scratch", ephemeral: #{ volumeClaimTemplate: t::claim("", #{}).only(["spec"]) } };
    let pod = apply(t::pod("web", #{ spec: #{ volumes: [scratch] } }));
    advance("1m");
    assert_eq([t::names("PersistentVolumeClaim"), t::serving().len()], [["web-scratch"], 1]);
    delete(pod);
    settle();
    assert_eq(count("PersistentVolumeClaim"), 0);
}
