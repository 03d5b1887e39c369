"""What Kubernetes makes of the chart, as the pods' statuses are set."""

import json

import pytest
import yaml

from tests.deploy.kubernetes import CHART, ROOT, name_of

EVICTED = {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}


def test_one_pod_is_sized_by_its_limits_and_gets_values_as_text(install):
    source = '-s3://shop/$(HOME) "x": {{ y }}\n$$'
    limits = {"cpu": "2500m", "memory": "6Gi"}
    release = install(source=source, args=["--limit", 2_000_000], resources={"limits": limits}, retries=0)
    (pod,) = release.start("run", 1)
    flags = ["--workers=3", "--memory=6Gi", "--json", "--limit", "2000000"]
    assert release.call_of(pod)[0] == ["btc-dask", "index", *flags, "--", source, "s3://shop/index"]
    assert release.get("cronjob", "nightly")["spec"]["concurrencyPolicy"] == "Forbid"
    policy = release.get("networkpolicy", "nightly")["spec"]
    assert (policy["policyTypes"], "ingress" in policy) == (["Ingress"], False)
    assert policy["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    release.end(pod, 1)
    assert release.outcome("run") == ("Failed", "BackoffLimitExceeded")


def test_a_cluster_ends_with_its_leader(install):
    release = install(workers=2, retries=0, podLabels={"team": "search"})
    jobs = {name: release.start(name, 3) for name in ("succeeds", "fails", "wrong")}
    leader = jobs["succeeds"][0]
    assert f"--leader={name_of(leader)}:8786" in release.call_of(jobs["succeeds"][2])[0]
    service, policy = (
        release.get(kind, leader["spec"]["subdomain"])["spec"] for kind in ("service", "networkpolicy")
    )
    assert (service["clusterIP"], policy["ingress"]) == (
        "None",
        [{"from": [{"podSelector": policy["podSelector"]}]}],
    )
    assert service["selector"].items() <= leader["metadata"]["labels"].items()
    for pods, code in zip(jobs.values(), (0, 1, 2), strict=True):
        release.end(pods[0], code)
    assert list(map(release.outcome, jobs)) == [
        ("Complete", "SuccessPolicy"),
        ("Failed", "MaxFailedIndexesExceeded"),
        ("Failed", "PodFailurePolicy"),
    ]
    assert [release.pending(name, 0) for name in jobs] == [[]] * 3


def test_a_cluster_gets_a_key_that_upgrades_keep_or_one_that_is_named(install):
    def key_of(release, job):
        calls = [release.call_of(pod) for pod in release.start(job, 2)]
        (key,) = {environment["BTC_DASK_CLUSTER_KEY"] for _, environment in calls}
        assert key not in json.dumps(release.get("pods"))
        return key

    release = install(workers=1)
    first = key_of(release, "first")
    release.upgrade("--set=retries=1")
    assert key_of(release, "upgraded") == first != key_of(install(workers=1, credentialsSecret=""), "other")
    release.kubectl("create", "secret", "generic", "mine", "--from-literal=BTC_DASK_CLUSTER_KEY=my-own-key")
    release.upgrade("--set=clusterKeySecret=mine")
    assert key_of(release, "named") == "my-own-key"
    assert "cluster-key" not in release.kubectl("get", "secrets")


def test_a_deadline_removes_the_cluster_and_an_eviction_is_no_failure(install):
    hurried, patient = install(workers=1, activeDeadlineSeconds=3), install(workers=1, retries=0)
    hurried.start("run", 2)
    leader, worker = patient.start("run", 2)
    patient.end(leader, 1, **EVICTED)
    patient.end(worker, 75)
    assert (hurried.outcome("run"), hurried.pending("run", 0)) == (("Failed", "DeadlineExceeded"), [])
    patient.end(patient.pending("run", 2)[0], 0)
    assert patient.outcome("run")[0] == "Complete"


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"index": ""}, "index"),
        ({"wrokers": 2}, "wrokers"),
        ({"workers": -1}, "workers"),
        ({"image": {"tag": 1.0}}, "tag"),
        ({"resources": {"limits": {"memory": "512Mi"}}}, "memory"),
        ({"schedule": "nightly"}, "schedule"),
    ],
)
def test_wrong_values_are_refused(plane, values, named):
    given = json.dumps({"source": "s3://shop/photos", "index": "s3://shop/index"} | values)
    finished = plane.tool("helm", "template", CHART, "--values=-", input=given, check=False)
    assert (finished.returncode, named in finished.stderr) == (1, True)


def test_long_names_and_the_example_clusters_pods_are_accepted(install, plane):
    release = install(serviceAccount={"name": "default"}, args=None, volumes=None, podLabels=None)
    chart = plane.tool(
        "helm",
        "template",
        "9." + "x" * 51,
        CHART,
        f"-n={release.namespace}",
        "--set=source=a,index=b,workers=1",
    ).stdout
    cluster, policy = yaml.safe_load_all((ROOT / "deploy/daskcluster.yaml").read_text())
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": role}, "spec": one["spec"]}
        for role, one in cluster["spec"].items()
    ]
    created = release.kubectl(
        "create", "--dry-run=server", "-f-", input=f"{chart}\n---\n{yaml.safe_dump_all([*pods, policy])}"
    )
    assert len(created.splitlines()) == 8


def test_the_example_cluster_meets_the_operators_rules():
    """Its CRD is stricter than a pod's or a Service's own schema."""
    cluster, _ = yaml.safe_load_all((ROOT / "deploy/daskcluster.yaml").read_text())
    scheduler, worker = cluster["spec"]["scheduler"], cluster["spec"]["worker"]
    containers = [*scheduler["spec"]["containers"], *worker["spec"]["containers"]]
    quantities = [one for each in containers for kind in each["resources"].values() for one in kind.values()]
    targets = [port["targetPort"] for port in scheduler["service"]["ports"]]
    assert {type(value) for value in [*quantities, *targets]} == {str}
