import "lib/testing" as t;

fn test_the_running_pods_of_a_deleted_job_are_let_go() {
    apply(t::job(#{ "setpoint.local/simulate": "ready" }, #{ parallelism: 2 }));
    settle();
    assert_eq(list("Pod").pluck("metadata.finalizers").len(), 2);
    delete(lookup("Job", "web"));
    settle();
    assert_eq(count("Pod"), 0);
}
