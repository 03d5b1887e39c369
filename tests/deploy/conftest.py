import contextlib
import itertools
import shutil
import subprocess

import pytest

from tests import servers
from tests.conftest import missing
from tests.deploy.hosts import Hub
from tests.deploy.kubernetes import TOOLS, ControlPlane, Release

_NAMESPACES = (f"shop{number}" for number in itertools.count())


@pytest.fixture(scope="package")
def hub(tmp_path_factory):
    if not (TOOLS / "helm").exists():
        missing("Kubernetes is not installed; `make kubernetes` does that with micromamba")
    if not all(map(shutil.which, ("ip", "unshare", "nsenter"))) or subprocess.call(
        ["unshare", "--net", "--mount", "true"]
    ):
        missing("network namespaces need root and iproute2")
    with contextlib.ExitStack() as stack:
        yield Hub(stack, tmp_path_factory.mktemp("network") / "hub")


@pytest.fixture(scope="package")
def plane(hub):
    return ControlPlane(hub)


@pytest.fixture
def install(plane):
    def installed(**values):
        places = {"source": "s3://shop/photos", "index": "s3://shop/index"}
        return Release(plane, next(_NAMESPACES), servers.CREDENTIALS, **places | values)

    return installed
