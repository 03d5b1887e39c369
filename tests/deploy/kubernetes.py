"""A real control plane on a host's loopback. There is no kubelet: the tests play its part."""

import base64
import json
import os
import re
import sys
from pathlib import Path

from tests.deploy.hosts import until

ROOT = Path(__file__).parents[2]
TOOLS, CHART = ROOT / ".tools/kubernetes/bin", ROOT / "deploy/helm/btc-dask"
_SERVER = "https://127.0.0.1:6443"


def name_of(pod):
    """As the cluster's DNS knows it, less the cluster's own domain."""
    return "{hostname}.{subdomain}.{namespace}.svc".format(
        **pod["spec"], namespace=pod["metadata"]["namespace"]
    )


class ControlPlane:
    def __init__(self, host):
        self.host, folder = host, host.folder
        key, authority, config = folder / "sa.key", folder / "certs/apiserver.crt", folder / "kubeconfig"
        self._environment = os.environ | {"KUBECONFIG": str(config), "HOME": str(folder)}
        host.run("openssl", "genrsa", "-out", key, "2048")
        (folder / "tokens.csv").write_text("test-token,admin,1,system:masters\n")
        kubeconfig = {
            "clusters": [
                {"name": "test", "cluster": {"server": _SERVER, "certificate-authority": str(authority)}}
            ],
            "users": [{"name": "test", "user": {"token": "test-token"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        config.write_text(
            json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "test"} | kubeconfig)
        )
        config.chmod(0o600)
        host.start(TOOLS / "etcd", "--data-dir=etcd", "--unsafe-no-fsync")
        host.start(
            TOOLS / "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer={_SERVER}",
            "--service-cluster-ip-range=10.96.0.0/24",
        )
        until(
            lambda: not self.tool("kubectl", "get", "--raw=/readyz", check=False).returncode, "the API server"
        )
        host.start(
            TOOLS / "kube-controller-manager",
            f"--kubeconfig={config}",
            "--secure-port=0",
            "--leader-elect=false",
            "--controllers=job,cronjob,serviceaccount",
        )

    def tool(self, name, *arguments, **options):
        return self.host.run(TOOLS / name, *arguments, env=self._environment, **options)


class Release:
    """The chart, installed in a new namespace that enforces the restricted level and warns of it."""

    def __init__(self, plane, namespace, secret, **values):
        self.plane, self.namespace = plane, namespace
        levels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        objects = [
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": levels}},
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s3"}, "stringData": secret},
        ]
        self.kubectl("create", "-f-", input="\n".join(map(json.dumps, objects)))
        chart = ["nightly", CHART, f"--namespace={namespace}", "--values=-"]
        given = json.dumps({"credentialsSecret": "s3", "schedule": "0 0 30 2 *"} | values)  # It never fires.
        self.kubectl(
            "create",
            "--dry-run=server",
            "-f-",
            input=plane.tool("helm", "template", *chart, input=given).stdout,
        )
        plane.tool("helm", "install", *chart, input=given)
        self.upgrade = lambda *flags: plane.tool("helm", "upgrade", *chart, *flags, input=given)

    def kubectl(self, *arguments, **options):
        return self.plane.tool(
            "kubectl", f"--namespace={self.namespace}", "--warnings-as-errors", *arguments, **options
        ).stdout

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def start(self, job, pods):
        self.kubectl("create", "job", job, "--from=cronjob/nightly")
        return self.pending(job, pods)

    def pending(self, job, count):
        """The job's pods that have not ended, by index, once there are so many."""

        def found():
            pods = self.get("pods", f"--selector=job-name={job}", "--field-selector=status.phase=Pending")[
                "items"
            ]
            return [sorted(pods, key=lambda pod: pod["spec"].get("hostname", ""))] * (len(pods) == count)

        return until(found, f"{count} pods of {job}")[0]

    def end(self, pod, code, **status):
        state = {"name": "btc-dask", "state": {"terminated": {"exitCode": code}}}
        status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [state], **status}
        self.kubectl(
            "patch",
            "pod",
            pod["metadata"]["name"],
            "--subresource=status",
            "-p",
            json.dumps({"status": status}),
        )

    def outcome(self, job):
        def ended():
            conditions = self.get("job", job)["status"].get("conditions", [])
            return [
                (one["type"], one["reason"]) for one in conditions if one["type"] in ("Complete", "Failed")
            ]

        return until(ended, f"the end of {job}")[0]

    def call_of(self, pod):
        """The command and the environment, as a kubelet works them out."""
        (container,) = pod["spec"]["containers"]
        environment = {}
        for source in container.get("envFrom", []):
            data = self.get("secret", source["secretRef"]["name"])["data"]
            environment |= {name: base64.b64decode(value).decode() for name, value in data.items()}
        for variable in container["env"]:
            if "valueFrom" in variable:
                kind, key = re.fullmatch(
                    r"metadata\.(\w+)\['(.+)'\]", variable["valueFrom"]["fieldRef"]["fieldPath"]
                ).groups()
            environment[variable["name"]] = variable.get("value") or pod["metadata"][kind][key]
        words = container["command"] + container["args"]
        expanded = [
            re.sub(r"\$\$|\$\((\w+)\)", lambda found: environment[found[1]] if found[1] else "$", word)
            for word in words
        ]
        return expanded, environment

    def run(self, pod, host):
        """With only the pod's own environment, and its host's own folder for /tmp."""
        call, environment = self.call_of(pod)
        image = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(host.folder),
            "TMPDIR": str(host.folder),
        }
        return host.start(*call, env=image | environment)
