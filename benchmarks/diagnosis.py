"""What a diagnosis and exact curves cost, beside the run itself. All times are CPU seconds."""

from tables import print_header, print_row
from timing import time_call

import glie

RULE = glie.QLearning(alpha="1/n^0.6", epsilon="exp:1:0.01")
CASES = [
    ("Taxi-v4", {}, {"steps": 10**7}),
    ("Taxi-v4", {}, {"steps": 30_000, "seeds": 1000}),
    ("garnet", {"states": 10**5}, {"steps": 3 * 10**7}),
]


def main():
    glie.train("Taxi-v4", RULE, steps=1000, track=1).diagnose()
    glie.train(glie.make("garnet", states=3000), RULE, steps=1000).diagnose()
    print_header("Run", "Findings", "Train", "Grade", "Diagnose", "Train with track=3", labels=2)
    for name, options, budget in CASES:
        world = glie.make(name, **options)
        _, training_seconds, run = time_call(glie.train, world, RULE, workers=1, **budget)
        _, grading_seconds, grade = time_call(run.grade)
        _, diagnosis_seconds, diagnosis = time_call(run.diagnose, grade)
        tracked_seconds = time_call(glie.train, world, RULE, workers=1, track=3, **budget).cpu
        case = f"{name}, {world.n_states:,} states, {len(run.seeds):,} × {budget['steps']:.0e}"
        times = (
            f"{seconds:.3f} s"
            for seconds in (training_seconds, grading_seconds, diagnosis_seconds, tracked_seconds)
        )
        print_row(case, ", ".join(diagnosis.kinds) or "none", *times)


if __name__ == "__main__":
    main()
