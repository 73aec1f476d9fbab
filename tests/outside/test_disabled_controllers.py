"""With `--disable NAME`, a parity test of that controller fails: the behaviour is in the script and nowhere else."""

import subprocess
import sys
from pathlib import Path

import pytest

PARITY = Path(__file__).parent.parent / "parity"

# A controller, and a test that passes in the whole suite and depends on it.
CASES = {
    "cronjob": "cronjob.py::test_a_run_is_a_job_from_the_template_that_the_status_tracks",
    "daemonset": "daemonset.py::test_a_daemon_pod_is_pinned_by_affinity_and_tolerates_node_trouble",
    "deployment": "deployment.py::test_a_deployment_runs_its_pods_through_one_hash_labelled_replica_set",
    "endpoints": "service.py::test_endpoints_list_the_selected_pods_by_readiness",
    "endpointslice": "service.py::test_endpoint_slices_follow_a_pod_from_unready_to_terminating",
    "endpointslice-mirroring": "service.py::test_a_service_without_a_selector_keeps_and_mirrors_hand_written_endpoints",
    "garbage-collector": "garbage_collector.py::test_an_object_whose_owner_never_existed_is_collected",
    "horizontalpodautoscaler": "autoscaler.py::test_replicas_below_the_minimum_are_raised_to_it",
    "job": "job.py::test_a_job_runs_one_labelled_pod_and_keeps_it_after_completion",
    "job-ttl": "job.py::test_the_time_to_live_runs_from_the_finish_and_takes_the_pods_too",
    "namespace": "namespace.py::test_deleting_a_namespace_removes_everything_in_it",
    "node": "node.py::test_a_node_condition_adds_and_removes_its_taint",
    "persistentvolume": "volume.py::test_a_retained_volume_is_released_and_not_bound_again",
    "persistentvolumeclaim": "volume.py::test_a_claim_binds_the_smallest_volume_that_fits",
    "pod-cidr": "node.py::test_nodes_get_pod_ranges_that_do_not_overlap",
    "poddisruptionbudget": "disruption.py::test_a_budget_reports_how_many_disruptions_it_allows",
    "replicaset": "replicaset.py::test_pods_are_stamped_from_the_template_and_name_their_owner",
    "replicationcontroller": "replicaset.py::test_a_replication_controller_adopts_releases_and_replaces_pods",
    "resourcequota": "quota.py::test_usage_counts_pods_created_before_and_after_the_quota",
    "root-ca": "namespace.py::test_a_new_namespace_is_active_labelled_and_given_the_root_certificate",
    "serviceaccount": "namespace.py::test_the_default_service_account_is_recreated",
    "serviceaccount-token": "namespace.py::test_a_token_secret_is_filled_in_and_goes_with_its_account",
    "statefulset": "statefulset.py::test_each_pod_has_a_stable_name_hostname_and_labels",
    "taint-eviction": "node.py::test_a_no_execute_taint_evicts_pods_as_their_tolerations_run_out",
}


@pytest.mark.parametrize("controller", CASES)
def test_a_parity_test_waits_in_vain_without_its_controller(project, controller):
    project.start("--runtime", "none", "--disable", controller)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"test_{CASES[controller]}"]
    env = {name: value for name, value in project.env.items() if not name.startswith("PYTEST_")}
    run = subprocess.run(command, cwd=PARITY, env=env, capture_output=True, text=True, timeout=200, check=False)
    assert run.returncode == 1, run.stdout + run.stderr
    # That is how the suite reports a wait that timed out, as opposed to a request that broke.
    assert "AssertionError: still " in run.stdout, run.stdout
