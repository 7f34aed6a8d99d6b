"""How near do learners get on a model of sepsis care? Run this file; it needs the extra `sepsis`.

ICU-Sepsis is by Choudhary, Gupta and Thomas, who estimated it from the MIMIC-III records. A value
is a survival probability. It is a benchmark, not medical advice.
"""

import glie

world = glie.make("icu-sepsis")


def compute_references():
    return {
        "optimal": glie.solve(world).start_value,
        "clinicians": glie.evaluate(world, glie.clinicians_policy()).start_value,
        "random": glie.evaluate(world, "random").start_value,
    }


def compute_learned_value(rule, episodes):
    """The exact value of the greedy policy, as a mean over two seeds."""
    return glie.train(world, rule, episodes=episodes, seeds=2).grade().greedy_value.mean()


if __name__ == "__main__":
    references = compute_references()
    for name, value in references.items():
        print(f"{name:<12}{value:.6f}")
    value_range = references["optimal"] - references["random"]
    print("\nrule          episodes  survival  of the way from random to optimal")
    for rule in ("q-learning", "sarsa", "monte-carlo"):
        for episodes in (10**4, 10**5, 10**6, 10**7):
            value = compute_learned_value(rule, episodes)
            progress = (value - references["random"]) / value_range
            print(f"{rule:<12}{episodes:>10,}  {value:.6f}  {progress:.0%}")
