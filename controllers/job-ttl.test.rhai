import "lib/testing" as t;

fn test_a_finished_job_goes_with_its_pods_after_its_time_to_live() {
    apply(t::job(#{}, #{ ttlSecondsAfterFinished: 600 }));
    advance(604);
    assert_eq([count("Job"), count("Pod")], [1, 1]);
    advance("1m");
    assert_eq([count("Job"), count("Pod")], [0, 0]);
}
