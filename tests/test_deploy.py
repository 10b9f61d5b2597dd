import json
import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import jsonschema
import kubernetes_validate
import yaml
from support import ROOT, free_port, write_spec

from segsweep.sweep import Results

DEPLOY = ROOT / "deploy"


def test_compose_fits_its_schema_and_publishes_on_loopback_alone():
    compose = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
    jsonschema.validate(
        compose, json.loads((files("check_jsonschema") / "builtin_schemas/vendor/compose-spec.json").read_bytes())
    )
    for service in compose["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        assert service["environment"]["RAY_AUTH_TOKEN"].startswith("${RAY_AUTH_TOKEN:?")


def test_the_kuberay_pods_fit_kubernetes_schema_and_are_private():
    claim, cluster = yaml.safe_load_all((DEPLOY / "kuberay.yaml").read_text())
    groups = [cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"]]
    for resource in (
        claim,
        *({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, **group["template"]} for group in groups),
    ):
        kubernetes_validate.validate(resource, "1.33", strict=True)
    assert cluster["spec"]["authOptions"] == {"mode": "token"} and groups[0]["serviceType"] == "ClusterIP"
    assert f"ray=={cluster['spec']['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()


def test_the_launcher_file_fits_rays_schema():
    config = yaml.safe_load((DEPLOY / "ray-cluster.yaml").read_text())
    jsonschema.validate(config, json.loads((files("ray") / "autoscaler/ray-schema.json").read_bytes()))


def test_the_slurm_script_runs_a_sweep(scans, tmp_path):
    """srun and scontrol are stand-ins. There is one node, because a Ray that keeps to loopback takes no others."""
    stand_ins = {
        "scontrol": "echo 127.0.0.1",
        "srun": 'while [[ $1 == --* ]]; do shift; done; exec "$@"',
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    path = os.pathsep.join(map(str, (tmp_path, Path(sys.executable).parent, os.environ["PATH"])))
    slurm = {"SLURM_JOB_ID": str(free_port()), "SLURM_JOB_NODELIST": "here", "SLURM_CPUS_PER_TASK": "2", "PATH": path}
    spec = write_spec(tmp_path / "spec.yaml", images=scans, methods="pso")
    subprocess.run([DEPLOY / "sweep.sbatch", spec, tmp_path / "out"], env=os.environ | slurm, check=True, timeout=600)
    assert len(Results(tmp_path / "out").table()) == 8
