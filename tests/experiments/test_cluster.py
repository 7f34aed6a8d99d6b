"""Sweeps on a local Dask cluster give the same results as on threads."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from importlib.metadata import version

import psutil
import pytest
from distributed import Client, LocalCluster

import glie
from glie.cli.main import main
from glie.experiments import dask_executor

pytestmark = pytest.mark.slow

GRID = {"alpha": "linspace(0.1,1,30)"}

HELPER_MODULE = "def get_reward(position):\n    return -1.0 - position % 2\n"
PROBLEM_MODULE = """
import gymnasium
import glie
from user_rewards import get_reward

@glie.kernel
def shrink_value(value):
    return 0.9 * value

class Shrinking(glie.Rule):
    @glie.kernel
    def update(learner, step):
        v = 0.0 if step.terminated else shrink_value(glie.best_value(learner, step.next_state))
        glie.move_towards(learner, step.state, step.action, step.reward + learner.gamma * v)

class Ladder(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return 0, {}

    def step(self, action):
        self.position += int(self.np_random.random() < (1 + action) / 4)
        return self.position, get_reward(self.position), self.position == 3, False, {}

def step(position, action, rng):
    return position + 1, -action * rng.random(), position == 2

simulator = glie.Simulator(lambda rng: 0, step, states=4, actions=4)
"""


# A worker process that simulates another installation.
WORKER_SCRIPT = """
import importlib.metadata, sys, types
import distributed.versions
from distributed.cli.dask_worker import main

python_version, glie_version = sys.argv[1:3]
read_version = importlib.metadata.version
read_simulated = lambda name: (glie_version or None) if name == "glie" else read_version(name)
importlib.metadata.version = distributed.versions.version = read_simulated
if not glie_version:
    sys.modules["glie"] = None
if python_version:
    major, minor = map(int, python_version.split("."))
    distributed.versions.sys = types.SimpleNamespace(**vars(sys))
    distributed.versions.sys.version_info = (major, minor, 0, "final", 0)
main(sys.argv[3:])
"""


@contextlib.contextmanager
def open_client(worker_count, directory):
    with (
        LocalCluster(
            n_workers=worker_count,
            threads_per_worker=2,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            # Even with no dashboard, a scheduler would serve its health page on port 8787.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=str(directory),
            memory_limit=None,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextlib.contextmanager
def start_worker(client, directory, python_version, glie_version):
    options = "--no-nanny --no-dashboard --host 127.0.0.1 --dashboard-address 127.0.0.1:0"
    command = [sys.executable, "-c", WORKER_SCRIPT, python_version, glie_version, *options.split()]
    command += ["--nthreads", "1", "--local-directory", directory, client.scheduler.address]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            while not client.nthreads():
                assert process.poll() is None
                time.sleep(0.05)
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with open_client(2, tmp_path_factory.mktemp("dask")) as client:
        yield client


def test_cli_results_on_a_cluster_equal_those_on_threads(client, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = "sweep cliff --alpha 0.1,1/n --set slip=0,0.1 --episodes 100 --seeds 8 --json"
    outputs = []
    for extra_arguments in ([], ["--scheduler", client.scheduler.address]):
        with pytest.raises(SystemExit, match="0"):
            main([*command.split(), *extra_arguments])
        outputs.append(json.loads(capsys.readouterr().out))
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize(
    ("world", "rule"),
    [("{}:simulator", "{}:Shrinking"), ("{}:Ladder", "q-learning")],
)
def test_user_code_is_sent_to_workers_that_lack_its_files(client, tmp_path, world, rule):
    (tmp_path / "user_rewards.py").write_text(HELPER_MODULE)
    (path := tmp_path / "problem.py").write_text(PROBLEM_MODULE)
    arguments = world.format(path), rule.format(path), {"alpha": [0.1, 0.5]}
    expected = glie.sweep(*arguments, steps=500, seeds=1).table()
    (tmp_path / "user_rewards.py").unlink()
    assert glie.sweep(*arguments, steps=500, seeds=1, scheduler=client).table().equals(expected)


def test_worker_error_propagates_to_the_client(client):
    with pytest.raises(glie.GlieError, match="Set max_steps"):
        glie.sweep("CliffWalking-v1", metric="score", steps=10, seeds=1, scheduler=client)


def test_killing_a_worker_does_not_change_results(client):
    worker_pids, killed_pids = client.run(os.getpid), []

    def kill_worker_once(fraction):
        if 0.2 < fraction < 0.8 and not killed_pids:
            keys_by_worker = client.has_what()  # kill the worker that holds the world
            killed_pids.append(
                worker_pids[max(keys_by_worker, key=lambda worker: len(keys_by_worker[worker]))]
            )
            psutil.Process(killed_pids[0]).kill()

    arguments = {"grid": GRID, "steps": 50_000, "seeds": 8}
    result = glie.sweep("cliff", **arguments, scheduler=client, progress=kill_worker_once)
    assert result.table().equals(glie.sweep("cliff", **arguments).table())
    assert killed_pids[0] not in client.run(os.getpid, on_error="ignore").values()


@pytest.mark.filterwarnings("ignore:the cluster has no workers")
@pytest.mark.parametrize(
    ("python_version", "glie_version", "joins_late", "message"),
    [
        ("3.99", version("glie"), False, "Python 3.99 and glie"),
        ("", "", True, "and no glie"),
        ("", "99.0", True, "and glie 99.0"),
    ],
)
def test_incompatible_worker_is_named(
    python_version, glie_version, joins_late, message, tmp_path, monkeypatch
):
    # A late worker then receives a block before its versions are checked.
    monkeypatch.setattr(dask_executor, "_REFRESH_INTERVAL_SECONDS", 1e9)
    with open_client(0, tmp_path) as client, contextlib.ExitStack() as stack:

        def ensure_worker(_fraction=None):
            if not client.nthreads():
                stack.enter_context(start_worker(client, tmp_path, python_version, glie_version))

        if not joins_late:
            ensure_worker()
        with pytest.raises(glie.GlieError, match=f"worker at tcp://127.0.0.1.* {message}"):
            glie.sweep("cliff", steps=10, seeds=1, scheduler=client, progress=ensure_worker)


def test_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(dask_executor, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unlistening_socket:  # reserves the port
        unlistening_socket.bind(("127.0.0.1", 0))
        with pytest.raises(glie.GlieError, match="cannot reach a Dask scheduler"):
            glie.sweep("cliff", scheduler=f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}")
