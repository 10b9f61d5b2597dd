"""Each fault strikes a real cluster in mid-sweep, and the cells must equal those of an unbroken run."""

import subprocess

import numpy as np
import psutil
import pytest
import ray
from clusters import SMALL, cluster_of, processes_of, signal_all, titled
from support import SEGSWEEP, assert_same_cells, has_cells, science, segsweep, wait_for, write_spec

from segsweep.cluster import pool
from segsweep.cluster.connection import connect
from segsweep.core.images.loading import Image, Loaded
from segsweep.sweep import Results

CELLS = 8 * 31 * 2 * 3
CRASHING = """
import os
from segsweep.core import objective

@objective("crashing")
class Crashing:
    maximise = True
    def __call__(self, counts, edges):
        os._exit(1)
"""


@pytest.fixture(scope="module")
def specs(scans, tmp_path_factory):
    def spec(placement):
        islands = {"name": "ga", "islands": 4, "mix": "pso", "iterations": 30, "placement": placement}
        methods = ["otsu", {"name": "pso", "iterations": 15_000}, islands]
        noise = {"rician": {"variance": {"from": 0.001, "to": 0.1, "steps": 30}}}
        return write_spec(folder / f"{placement}.yaml", images=scans, regions=[4, 9], noise=noise, methods=methods)

    folder = tmp_path_factory.mktemp("specs")
    return {placement: spec(placement) for placement in ("local", "actors")}


@pytest.fixture(scope="module")
def clean(specs):
    segsweep("run", specs["local"], "--out", out := specs["local"].with_name("clean"), "--address", "local")
    return out


@pytest.fixture
def cluster(clean):
    with cluster_of(0, 1, 1) as cluster:
        yield cluster


def under_way(spec, out, cluster):
    command = [SEGSWEEP, "run", spec, "--out", out, "--address", cluster.address]
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    wait_for(lambda: has_cells(out) or process.poll() is not None)
    assert Results(out).status.done < CELLS
    return process


def ends_well(process, out, clean):
    said = process.communicate(timeout=400)[0]
    assert process.returncode == 0 and "Joined the Ray cluster" in said, said
    assert_same_cells(out, clean)


def workers(cluster):
    return [process for node in cluster.worker_nodes for process in processes_of(node)]


@pytest.mark.parametrize("title", ["ray::_run", "ray::ImageStore"])
def test_a_killed_worker_or_store_is_survived(specs, clean, cluster, tmp_path, title):
    process = under_way(specs["local"], tmp_path, cluster)
    signal_all(wait_for(lambda: titled(workers(cluster), title)), "kill")
    ends_well(process, tmp_path, clean)


def test_island_actors_spread_over_three_nodes_outnumber_cpus_and_survive_a_kill(specs, clean, tmp_path):
    with cluster_of(1, 1, 1) as cluster:
        process = under_way(specs["actors"], tmp_path, cluster)
        nodes = cluster.list_all_nodes()
        wait_for(lambda: all(titled(processes_of(node), "ray::IslandHost") for node in nodes))
        wait_for(lambda: titled(workers(cluster), "ray::IslandHost.advance"))[0].kill()
        ends_well(process, tmp_path, clean)
    assert Results(tmp_path).table("history").equals(Results(clean).table("history"))


@pytest.mark.parametrize(("action", "placement"), [("kill", "local"), ("kill", "actors"), ("suspend", "actors")])
def test_a_killed_or_silent_node_is_survived(specs, clean, cluster, tmp_path, action, placement):
    process = under_way(specs[placement], tmp_path, cluster)
    signal_all(lost := processes_of(next(iter(cluster.worker_nodes))), action)
    try:
        ends_well(process, tmp_path, clean)
    finally:
        signal_all(lost, "kill")
    assert Results(tmp_path).status.nodes == 1


def test_a_killed_controller_needs_one_resume(specs, clean, cluster, tmp_path):
    (process := under_way(specs["local"], tmp_path, cluster)).kill()
    process.wait()
    segsweep("run", specs["local"], "--out", tmp_path, "--address", cluster.address)
    assert_same_cells(tmp_path, clean)


def test_a_killed_head_needs_one_resume(specs, clean, tmp_path):
    with cluster_of(0, 1, 1) as cluster:
        process = under_way(specs["local"], tmp_path, cluster)
        signal_all(processes_of(cluster.head_node), "kill")
        process.communicate(timeout=300)
        assert process.returncode != 0 and Results(tmp_path).status.state in ("failed", "interrupted")
    with cluster_of(0, 2) as cluster:
        segsweep("run", specs["local"], "--out", tmp_path, "--address", cluster.address)
    assert_same_cells(tmp_path, clean)


def test_a_full_disk_needs_one_resume(specs, clean, cluster, tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("a small disk takes the right to mount one")
    try:
        process = under_way(specs["local"], out := tmp_path / "out", cluster)
        subprocess.run(["dd", "if=/dev/zero", f"of={tmp_path}/ballast", "bs=4k"], capture_output=True)
        said = process.communicate(timeout=300)[0]
        assert process.returncode == 1 and "No space left" in said and "resume" in said and "Traceback" not in said
        assert 0 < len(Results(out).table()) <= CELLS
        (tmp_path / "ballast").unlink()
        segsweep("run", specs["local"], "--out", out, "--address", cluster.address)
        assert_same_cells(out, clean)
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_unit_that_always_crashes_is_recorded_and_stops_nothing(scans, cluster, tmp_path):
    (tmp_path / "crash.py").write_text(CRASHING)
    methods = ["otsu", {"name": "pso", "objective": "crashing", "iterations": 1}]
    spec = write_spec(tmp_path / "spec.yaml", images=scans / "knee0.png", plugins="crash.py", methods=methods)
    assert "WorkerCrashedError" in segsweep(
        "run", spec, "--out", tmp_path / "out", "--address", cluster.address, status=1
    )
    assert science(tmp_path / "out").method.tolist() == ["otsu"]
    assert Results(tmp_path / "out").table("failures").method.tolist() == ["pso"]


def test_a_node_that_joins_gets_work(specs, clean, tmp_path):
    with cluster_of(0, 1) as cluster:
        process = under_way(specs["local"], tmp_path, cluster)
        signal_all(first := titled(workers(cluster), "ray::_run"), "suspend")  # so that work is left for the newcomer
        node = cluster.add_node(num_cpus=1, **SMALL)
        wait_for(lambda: titled(processes_of(node), "ray::_run"))
        signal_all(first, "resume")
        ends_well(process, tmp_path, clean)
    assert Results(tmp_path).status.nodes == 2


def test_a_short_sweep_finishes_beside_a_long_one(specs, scans, clean, cluster, tmp_path):
    long = write_spec(
        tmp_path / "long.yaml",
        images=scans,
        repeats=10_000,
        noise="speckle",
        methods={"name": "pso", "iterations": 15_000},
    )
    command = [SEGSWEEP, "run", long, "--out", tmp_path / "long", "--address", cluster.address]
    other = psutil.Popen(command, stdout=subprocess.DEVNULL)
    try:
        wait_for(lambda: has_cells(tmp_path / "long"))
        process = under_way(specs["local"], tmp_path / "short", cluster)
        before = Results(tmp_path / "long").status.done
        ends_well(process, tmp_path / "short", clean)
        assert before < Results(tmp_path / "long").status.done and other.poll() is None
    finally:
        other.kill()


def test_units_run_beside_their_images_and_only_nodes_that_see_them_keep_any(cluster, tmp_path):
    class Loader:
        """Stands for a folder that some nodes do not mount."""

        def __init__(self, blind):
            self.blind = blind

        def witness(self):
            return ray.get_runtime_context().get_node_id() in self.blind

        def __call__(self, source):
            return Loaded(
                {0: Image(np.zeros((2000, 2000), np.uint8), ray.get_runtime_context().get_node_id(), "", None)}
            )

    class Unit:
        islands = 0

        def __init__(self, source):
            self.slices = [(source, 0)]

        def run(self, images, placement):
            return images[0].name, ray.get_runtime_context().get_node_id()

    def places(blind):
        units = pool.Pool(Loader(blind)).map(map(Unit, range(12)), lambda: None, at_once=1)
        return [result for _, result in units]

    with connect(cluster.address, None):
        one, other = (node.node_id for node in cluster.worker_nodes)
        found = places([])
        assert {kept for kept, _ in found} == {one, other} and sum(kept == ran for kept, ran in found) >= 10
        assert {kept for kept, _ in places([one])} == {other}
        assert {kept for kept, _ in places([one, other])} == {cluster.head_node.node_id}
