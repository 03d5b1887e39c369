"""The pods' own commands, each on a host of its own, against MinIO."""

import contextlib
import json
import os
import signal
import sys
from pathlib import Path

import pytest

import btc_dask
from tests import servers
from tests.conftest import missing
from tests.deploy import visitors
from tests.deploy.hosts import kill, until
from tests.deploy.kubernetes import name_of
from tests.samples import counts, photo, rows_by_id, shop

DASK = [sys.executable, "-m", "dask"]


@pytest.fixture(scope="module")
def bucket(hub):
    """Runs a method of the bucket's file system, which only the hosts can reach."""
    if not servers.minio_program():
        missing("MinIO is not installed")
    call, environment = servers.minio_call(hub.folder, f"{hub.address}:9000")
    hub.start(*call, env=environment)

    def run(*steps):
        script = ";".join(["import s3fs", "fs = s3fs.S3FileSystem()", *(f"fs.{step}" for step in steps)])
        return not hub.run(
            sys.executable, "-c", script, env=os.environ | run.endpoint, check=False
        ).returncode

    run.endpoint = {"AWS_ENDPOINT_URL": f"http://{hub.address}:9000"}
    run.env = [{"name": name, "value": value} for name, value in run.endpoint.items()]
    until(lambda: run("mkdir('shop')"), "MinIO")
    return run


@pytest.fixture
def new_host(hub):
    with contextlib.ExitStack() as stack:
        yield lambda: hub.new_host(stack)


def summary(process):
    """A log ends with one line of JSON."""
    assert process.wait(200) == 0, process.log()
    return json.loads(process.log().splitlines()[-1])


def open_ports(host):
    """Those that listen beyond loopback."""
    listening = [line.split()[3].rpartition(":") for line in host.run("ss", "-Hltn").stdout.splitlines()]
    return {port for address, _, port in listening if address != "127.0.0.1"}


def test_a_cluster_of_pods_outlives_a_worker_and_then_goes_away(install, bucket, new_host, disk):
    disk.put(shop(150))
    assert bucket(f"put('{disk.source}/', 'shop/many/', recursive=True)")
    small_shards = {"name": "DASK_BTC_DASK__SHARD_BYTES", "value": "40000"}
    values = {"source": "s3://shop/many", "index": "s3://shop/cluster", "resources": {"limits": {"cpu": 1}}}
    release = install(**values, workers=2, env=[*bucket.env, small_shards])
    pods, hosts = release.start("first", 3), [new_host() for _ in range(3)]

    def publish_name(leader):
        for host in hosts:
            with host.hosts.open("a") as file:
                file.write(f"{hosts[0].address} {name_of(leader)}\n")

    early = release.run(pods[1], hosts[1])
    until(lambda: "Waiting" in early.log(), "the early worker")
    leader = release.run(pods[0], hosts[0])
    publish_name(pods[0])
    until(lambda: "Joined" in early.log(), "the early worker to join")
    late = release.run(pods[2], hosts[2])
    staging = hosts[0].folder.parent / "data/shop/cluster/staging"  # MinIO keeps a folder for each object.
    until(lambda: any(staging.glob("*/shared/*.parquet")), "a finished shard")
    kill(early)
    assert leader.poll() is None
    assert counts(summary(leader)) == (150, 0, 0, 0, 0)
    assert ("2 of 2 worker" in leader.log(), late.wait(60)) == (True, 0), late.log()
    until(lambda: not any(host.processes() for host in hosts), "all processes to exit", 20)

    disk.put({"new.jpg": photo(500)})
    assert bucket(
        f"get('shop/cluster/', '{disk.url}/copy/', recursive=True)",
        f"put('{disk.source}/new.jpg', 'shop/many/new.jpg')",
    )
    disk.delete(["new.jpg"])
    btc_dask.build_index(disk.source, disk.index)
    assert rows_by_id(btc_dask.open_index(f"{disk.url}/copy")) == disk.rows()

    pods = release.start("second", 3)
    publish_name(pods[0])
    processes = list(map(release.run, pods, hosts, strict=False))
    report = summary(processes[0])
    assert (counts(report), report["decoded"]) == ((1, 0, 0, 150, 0), 1)
    assert [process.wait(60) for process in processes] == [0, 0, 0]


def test_a_cluster_admits_only_its_key_and_stops_when_its_leader_is_told_to(install, bucket, new_host):
    release = install(workers=2, env=bucket.env, resources={"limits": {"cpu": 1}})
    pods, hosts = release.start("run", 3), [new_host() for _ in range(3)]
    for number, host in enumerate(hosts):  # This cluster has IPv6 names.
        host.run("ip", "address", "add", f"fd00::{number + 1}/64", "dev", "eth0", "nodad")
    hosts[1].hosts.write_text(f"fd00::1 {name_of(pods[0])}\n")
    leader, worker = map(release.run, pods, hosts[:2], strict=False)
    until(lambda: "Joined" in worker.log(), "the worker to join")

    addresses = [f"[fd00::{number + 1}]:{port}" for number in (0, 1) for port in open_ports(hosts[number])]
    assert len(addresses) == 3  # The scheduler, the nanny and the worker.
    environment = os.environ | release.call_of(pods[0])[1]
    visit = hosts[2].run(sys.executable, visitors.__file__, *addresses, env=environment)
    assert json.loads(visit.stdout) == {address: ["the key"] for address in addresses}

    leader.send_signal(signal.SIGTERM)
    assert (leader.wait(30), worker.wait(30), leader.log().split()) == (1, 75, ["Error:", "interrupted"])
    until(lambda: not any(host.processes() for host in hosts), "all processes to exit", 20)


def test_one_pod_alone_and_one_on_a_standing_cluster(install, bucket, new_host, disk):
    assert bucket(f"put('{disk.put(shop()).source}/', 'shop/photos/', recursive=True)")
    standing, pod = new_host(), new_host()
    address, environment = f"tcp://{standing.address}:8786", os.environ | bucket.endpoint
    standing.start(*DASK, "scheduler", "--no-dashboard")
    standing.start(*DASK, "worker", address, "--no-nanny", env=environment)
    alone, guest = install(env=bucket.env), install(scheduler=address, env=bucket.env, args=["--retrain"])
    assert summary(alone.run(*alone.start("run", 1), pod))["added"] == 18
    (job,) = guest.start("run", 1)
    assert summary(guest.run(job, pod))["version"] == 2
    until(lambda: not pod.processes(), "all processes to exit", 20)

    # A result goes to the caller's disk, which these workers cannot see.
    pod.run("mount", "--types=tmpfs", "none", private := pod.folder / "private", "--mkdir")
    pod.run(
        sys.executable,
        "-m",
        "btc_dask",
        "neighbors",
        "s3://shop/index",
        private / "n.csv",
        "--top=2",
        f"--scheduler={address}",
        env=environment,
    )
    assert (pod.run("ls", "-A", private).stdout, pod.run("cat", private / "n.csv").stdout.count("\n")) == (
        "n.csv\n",
        37,
    )
    assert bucket("exists('shop/index/staging') and 1 / 0")

    # Its metadata comes first on the path, so this worker seems to have another version.
    older = Path(
        disk.put({"btc_dask-0.0.1.dist-info/METADATA": "Name: btc-dask\nVersion: 0.0.1\n"}, "older").path,
        "older",
    )
    stale = standing.start(
        *DASK, "worker", address, "--no-nanny", env=environment | {"PYTHONPATH": str(older)}
    )
    until(lambda: "Registered" in stale.log(), "the older worker")
    refused = guest.run(job, pod)
    assert refused.wait(60) == 1
    assert "has btc-dask 0.0.1; the scheduler and all workers need version" in refused.log()
