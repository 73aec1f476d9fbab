import "lib/testing" as t;

fn phase() {
    settle();
    lookup("PersistentVolume", "disk")?.status?.phase
}

fn add_claim() { apply(t::claim("data", #{ storageClassName: "" })) }

fn test_a_retained_volume_is_released_and_not_bound_again() {
    apply(t::volume("disk", "1Gi", #{}));
    assert_eq(phase(), "Available");
    let claim = add_claim();
    assert_eq(phase(), "Bound");
    delete(claim);
    assert_eq(phase(), "Released");
    add_claim();
    assert_eq(phase(), "Released");
}

fn test_a_deleted_volume_stays_while_it_is_bound() {
    apply(t::volume("disk", "1Gi", #{}));
    let claim = add_claim();
    settle();
    delete(lookup("PersistentVolume", "disk"));
    assert_eq(phase(), "Bound");
    delete(claim);
    assert_eq(phase(), ());
}
