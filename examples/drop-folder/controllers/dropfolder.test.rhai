fn test_each_new_file_gets_one_job() {
    apply_file("manifests");
    settle();
    for name in ["a.txt", "b.txt", "c.pdf"] { write_file(`inbox/${name}`, "1"); }
    settle();
    let jobs = list("Job").pluck("metadata.uid");
    assert_eq(jobs.len(), 2);
    restart();
    advance("1h");
    assert_eq(list("Job").pluck("metadata.uid"), jobs);
    remove_file("inbox/a.txt");
    settle();
    assert_eq(list("Job").map(|job| job.spec.template.spec.containers[0].command[-1]), ["inbox/b.txt"]);
}
