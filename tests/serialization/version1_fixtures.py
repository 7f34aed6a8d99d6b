"""The files in version1/, which every later glie must open and resume.

Never regenerate or change them: fix the reader, or add files for a new format version.

Commit eb35e85 wrote them as follows. `world` is `glie.make("four-by-three")`, `log` is
`glie.sample_log(world, episodes=20)`, and runs have `steps=STEPS, seeds=2` unless stated.

    <rule name>.glie        train(world, rule), for each of RULES
    watched.glie            train(world, track=3, stop_stable=10_000)
    stop-gap.glie           train(world, seeds=4, stop_gap="20%")
    stepped.glie            train("Blackjack-v1")
    user-rule.glie          train(world, DelayedQLearning(scale=0.25)), from version1_code.py
    simulator.glie          train(ladder, save=...), from version1_code.py
    game.glie               train("prisoners-dilemma", "q-learning vs tit-for-tat")
    game-two-learners.glie  train("prisoners-dilemma", ["sarsa-lambda", "q-learning"],
                                  stop_stable=10_000)
    agent.glie              Agent(Sarsa(), 5, 4), after step_agent(agent, 0, STEPS)
    fit.glie                fit(log, gamma=0.9)
    fit-rule.glie           fit(log, QLearning(alpha=0.3), gamma=0.9, passes=2)
    sweep.checkpoint        sweep("four-by-three", "q-learning", {"alpha": [0.1, 0.2, 0.4, 0.8]},
                                  seeds=4, workers=1, checkpoint=...), with
                            GLIE_CHECKPOINT_SECONDS=0.001, interrupted as it stored a third result

No run was graded before it was saved, so none holds rollout estimates.
"""

from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).with_name("version1")
STEPS = 333
RULES = (
    "sarsa",
    "double-q-learning",
    "monte-carlo",
    "off-policy-monte-carlo",
    "n-step-sarsa",
    "sarsa-lambda",
    "dyna-q-plus",
    "prioritised-sweeping:planning_steps=1",
    "td0",
)
