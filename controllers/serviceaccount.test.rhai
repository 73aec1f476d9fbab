fn test_the_default_account_comes_back() {
    settle();
    let first = lookup("ServiceAccount", "default");
    delete(first);
    settle();
    assert(lookup("ServiceAccount", "default").metadata.uid != first.metadata.uid);
}
