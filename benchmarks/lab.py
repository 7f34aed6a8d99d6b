"""How quickly the lab answers, over real HTTP: one step, and a frame of play at full speed.

Run: python benchmarks/lab.py
"""

import statistics
import threading

import httpx
from tables import print_header, print_row
from timing import time_call

from glie.lab.app import LabApplication
from glie.lab.presets import get_presets
from glie.lab.server import LabServer

RULES = ("monte-carlo", "sarsa", "q-learning")
REQUESTS = {"one step": {"steps": 1}, "full speed": {"steps": 10**9, "seconds": 0.025}}
REPEATS = 60


def make_open_grid(side: int) -> dict[str, object]:
    rows = ["S".ljust(side, "."), *["." * side] * (side - 2), "G".rjust(side, ".")]
    return get_presets()["gridworld"].model_dump() | {"map": rows, "slip": 0.1, "gamma": 0.99}


def measure_latency(client: httpx.Client, side: int) -> None:
    setup = {"world": make_open_grid(side), "learners": [{"rule": rule} for rule in RULES]}
    tab = client.post("api/tabs", json={"setup": setup}).json()["tab"]

    def send_advance(request: dict[str, float]) -> int:
        panels = client.post(f"api/tabs/{tab}/advance", json=request).json()["panels"]
        return sum(panel["steps"] for panel in panels)

    while (steps := send_advance({"steps": 10**6})) < 3 * 10**6:  # so that the tables are full
        pass
    for name, request in REQUESTS.items():
        latencies, cpus, totals = zip(
            *(time_call(send_advance, request) for _ in range(REPEATS)), strict=True
        )
        times = statistics.median(latencies), max(latencies), statistics.mean(cpus)
        rate = (totals[-1] - steps) / sum(latencies)
        print_row(f"{side}×{side}", name, *(f"{time * 1e3:.1f}" for time in times), f"{rate:,.0f}")
        steps = totals[-1]


def main() -> None:
    server = LabServer(LabApplication(), 0)
    threading.Thread(target=server.run, daemon=True).start()
    print(f"Three learners ({', '.join(RULES)}); the CPU time includes the client's.")
    print_header("Grid", "Request", "Median ms", "Slowest ms", "CPU ms", "Steps/s", labels=2)
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
        for side in (5, 30, 50):
            measure_latency(client, side)
    server.stop()


if __name__ == "__main__":
    main()
