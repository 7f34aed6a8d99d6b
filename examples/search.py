"""Tune hyperparameters where a grid would be too large. It needs: pip install optuna"""

import optuna

import glie

world = glie.make("FrozenLake-v1")
BUDGET = {"steps": 20_000, "seeds": 20}


def objective(trial):
    rule = glie.QLearning(
        alpha=trial.suggest_float("alpha", 0.01, 1, log=True),
        epsilon=trial.suggest_float("epsilon", 0.01, 1),
    )
    return glie.train(world, rule, **BUDGET).grade().greedy_value.mean()


optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(objective, n_trials=30)

# The best trial's own value is biased by selection, so evaluate it on fresh seeds.
rules = {"tuned": glie.QLearning(**study.best_params), "default": glie.QLearning()}
print(glie.compare(world, rules, **BUDGET, seed=1000))
