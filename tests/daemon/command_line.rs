use crate::project::Project;

#[test]
fn wrong_usage_exits_with_2_and_says_so_on_stderr() {
    let output = Project::new().command(&["run", "--runtime", "docker"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(output.stdout.is_empty());
    assert!(String::from_utf8_lossy(&output.stderr).contains("local, simulated, none"));
}
