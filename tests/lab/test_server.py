"""The server's validation and limits, tested over HTTP against a local lab."""

import json
import signal
import subprocess
import sys

import httpx
import pytest
from lab.setups import make_payload

from glie.cli.main import main
from glie.lab import app
from glie.lab.precompilation import Precompiler

pytestmark = pytest.mark.slow


def open_tab(client, setup=None):
    return (
        f"api/tabs/{client.post('api/tabs', json={'setup': setup or make_payload()}).json()['tab']}"
    )


def test_server_listens_on_loopback_and_serves_page(server, client):
    assert server.address[0] == "127.0.0.1"
    page = client.get("", headers={"Host": f"localhost:{server.address[1]}"})
    assert "glie lab" in page.text
    assert "default-src 'self'" in page.headers["content-security-policy"]


@pytest.mark.parametrize(
    "host", ["example.test", "localhost.example.test", "127.0.0.1.example.test"]
)
def test_foreign_host_is_rejected(client, host):
    for path in ("", "api/menu"):
        assert client.get(path, headers={"Host": host}).status_code == 400


@pytest.mark.parametrize("origin", ["http://example.test", "null", "http://127.0.0.1:1"])
def test_foreign_origin_is_rejected(client, origin):
    assert client.get("api/menu", headers={"Origin": origin}).status_code == 403
    response = client.post("api/tabs", json={"setup": make_payload()}, headers={"Origin": origin})
    assert response.status_code == 403


def test_non_json_post_is_rejected(client):
    body = json.dumps({"setup": make_payload()})
    response = client.post("api/tabs", content=body, headers={"Content-Type": "text/plain"})
    assert response.status_code == 415


@pytest.mark.parametrize("path", ["app.py", "%2e%2e/app.py", "..%2fapp.py", "static/main.js"])
def test_only_static_files_are_served(client, path):
    assert client.get(path).status_code == 404


def test_request_cannot_load_files_or_code(client, tmp_path):
    module_path, marker_path = tmp_path / "user_rule.py", tmp_path / "ran"
    module_path.write_text(f"open({str(marker_path)!r}, 'w').close()")
    for setup in (
        make_payload(f"{module_path}:Rule"),
        make_payload() | {"world": f"{module_path}:world"},
        make_payload(map=[str(module_path)]),
    ):
        assert client.post("api/tabs", json={"setup": setup}).status_code == 400
    assert not marker_path.exists()


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        (make_payload(map=["S" + "." * 50]), "up to 50×50, not 1×51"),
        (make_payload(map=["SG"] * 51), "up to 50×50, not 51×2"),
        (make_payload(map=["SG\nSG"]), "is made of"),
        (make_payload(map=["S" * 50, "C" * 50] * 25), "cliff cells × starts"),
        (make_payload(map=["..G"]), "no start"),
        (make_payload(map=["S.G", "."]), "line 2"),
        (make_payload(slip=2), "slip must be"),
        (make_payload(gamma=None), "gamma: "),
        (make_payload(step_reward=1e300), "step_reward: "),
        (make_payload(max_steps=10**9), "max_steps: "),
        (make_payload(*["sarsa"] * 4), "at most 3"),
        (make_payload("sarsaa"), 'Did you mean "sarsa"'),
        (make_payload({"rule": "dyna-q", "planning_steps": 10**6}), "planning_steps: "),
        (make_payload({"rule": "sarsa", "alpha": "fast"}), 'alpha cannot be "fast"'),
        (make_payload({"rule": "sarsa", "epsilon": "linear:1:0"}), "Give its length"),
    ],
)
def test_invalid_configuration_is_reported_and_preserves_session(client, setup, message):
    tab = open_tab(client)
    client.post(f"{tab}/advance", json={"steps": 5})
    response = client.post(f"{tab}/configure", json={"setup": setup})
    assert response.status_code == 400
    assert message in response.json()["error"]
    assert client.post(f"{tab}/advance", json={"steps": 1}).json()["panels"][0]["steps"] == 6


def test_invalid_bodies_are_rejected(client):
    tab, headers = open_tab(client), {"Content-Type": "application/json"}
    for body in ["", "{", "[]", "{}", "[" * 50_000, '{"steps": -1}', '{"steps": 1, "seconds": 99}']:
        assert client.post(f"{tab}/advance", content=body, headers=headers).status_code == 400
    assert client.post(f"{tab}/advance", content=" " * 100_001, headers=headers).status_code == 413
    assert "Play some steps" in client.post(f"{tab}/histogram", json={}).json()["error"]


def test_advance_stops_at_deadline(client):
    tab = open_tab(client, make_payload("sarsa", "q-learning", map=["S#G"], max_steps=250_000))
    response = client.post(f"{tab}/advance", json={"episodes": 10**9, "seconds": 0}).json()
    assert [0 < panel["steps"] < 10**6 for panel in response["panels"]] == [True, True]


def test_commands_handle_unreachable_goal(client):
    tab = open_tab(client, make_payload(map=["S.#G"], gamma=1, step_reward=-1, max_steps=9))
    response = client.post(f"{tab}/advance", json={"episodes": 2}).json()
    assert response["panels"][0]["greedy_value"] is None
    assert client.post(f"{tab}/histogram", json={}).status_code == 200
    assert client.post(f"{tab}/plan", json={"step": 3}).status_code == 200
    assert (
        "cannot be reached" in client.post(f"{tab}/step_back", json={}).json()["world"]["notes"][0]
    )


def test_tabs_are_isolated_and_least_recently_used_is_evicted(client):
    first_tab, second_tab = open_tab(client), open_tab(client)
    client.post(f"{first_tab}/advance", json={"steps": 100})
    assert client.post(f"{second_tab}/advance", json={"steps": 1}).json()["panels"][0]["steps"] == 1
    for _ in range(app.MAX_TABS - 1):
        open_tab(client)
    assert [
        client.post(f"{tab}/step_back", json={}).status_code for tab in (first_tab, second_tab)
    ] == [410, 200]


def test_precompiler_reports_current_task_until_done():
    precompiler = Precompiler()
    thread = precompiler.start()
    initial_task = precompiler.current_task
    thread.join()
    assert (bool(initial_task), precompiler.current_task) == (True, None)


def test_port_in_use_is_reported(server, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["lab", "--no-browser", "--port", str(server.address[1])])
    assert "Give another --port" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="a child process cannot be sent Ctrl-C")
def test_lab_command_serves_world_until_interrupted():
    arguments = ["lab", "cliff", "--set", "slip=0.1", "--no-browser", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "glie", *arguments], **pipes) as process:
        try:
            url = next(word for word in process.stdout.readline().split() if "://" in word)
            menu = httpx.get(f"{url}api/menu", trust_env=False, timeout=60).json()
            world = menu["initial_setup"]["world"]
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1] == ""
        finally:
            process.kill()
    assert (world["name"], world["slip"], process.returncode) == ("cliff", 0.1, 0)
