"""Dense NumPy implementations of the directed-exploration rules, from their papers' equations."""

import numpy as np


class EmpiricalModel:
    """Counts and reward sums by (state, action, outcome).

    Outcome s′ continues in s′, and outcome S + s′ terminates there.
    """

    def __init__(self, transitions, legal, gamma, reward_range):
        n_states, n_actions = legal.shape
        self.counts, reward_sums, square_sums = np.zeros((3, n_states, n_actions, 2 * n_states))
        for s, a, r, s2, terminated, _ in transitions:
            index = s, a, s2 + n_states * terminated
            self.counts[index] += 1
            reward_sums[index] += r
            square_sums[index] += r**2
        self.visits = self.counts.sum(axis=2)
        self.n = np.maximum(self.visits, 1)
        self.p = self.counts / self.n[..., None]
        self.outcome_reward = reward_sums / np.maximum(self.counts, 1)
        self.reward = reward_sums.sum(axis=2) / self.n
        self.reward_variance_given_outcome = np.maximum(
            (square_sums - reward_sums * self.outcome_reward).sum(axis=2) / self.n, 0
        )
        self.is_visited = self.visits.any(axis=1)
        self.legal, self.gamma, self.steps = legal, gamma, len(transitions)
        self.max_reward, self.reward_width = reward_range[1], reward_range[1] - reward_range[0]
        self.max_value = self.max_reward / (1 - gamma)

    def iterate_values(self, back_up, batch_shape=()):
        """Return the fixed point of `back_up`, which maps the outcomes' values to Q."""
        q = np.full((*batch_shape, *self.legal.shape), self.max_value)
        while True:
            v = np.where(self.legal, q, -np.inf).max(axis=-1)
            v = np.where(self.is_visited, v, self.max_value)
            new_q = np.minimum(back_up(np.concatenate([v, 0 * v], axis=-1)), self.max_value)
            previous_q, q = q, np.where(self.visits > 0, new_q, self.max_value)
            if np.abs(q - previous_q).max() < 1e-10:
                return q

    def compute_mean_target(self, v):
        return self.reward + self.gamma * self.p @ v


def solve_mbie(model, rule):
    bonus = rule.beta * model.reward_width / np.sqrt(model.n)
    return model.iterate_values(lambda v: model.compute_mean_target(v) + bonus)


def solve_r_max(model, rule):
    is_known = model.visits >= rule.known_count
    return model.iterate_values(
        lambda v: np.where(is_known, model.compute_mean_target(v), model.max_value)
    )


def solve_ucbvi(model, rule):
    h, n, n_actions = model.max_value, model.n, model.legal.shape[1]
    log_term = np.log(5 * model.is_visited.sum() * n_actions * model.steps / rule.delta)

    def back_up(v):
        mean = model.compute_mean_target(v)
        deviations = model.outcome_reward + model.gamma * v - mean[..., None]
        variance = (model.p * deviations**2).sum(axis=2) + model.reward_variance_given_outcome
        bonuses = {
            "hoeffding": 7 * h * log_term * np.sqrt(1 / n),
            "bernstein": np.sqrt(8 * log_term * variance / n)
            + 14 * h * log_term / (3 * n)
            + np.sqrt(8 * h**2 / n),
        }
        return mean + rule.scale * bonuses[rule.bonus]

    return model.iterate_values(back_up)


def solve_ucrl2(model, rule):
    s, a, t, n = model.is_visited.sum(), model.legal.shape[1], model.steps, model.n
    reward_radius = rule.scale * np.sqrt(7 * np.log(2 * s * a * t / rule.delta) / (2 * n))
    l1_radius = rule.scale * np.sqrt(14 * s * np.log(2 * a * t / rule.delta) / n)
    reward = np.minimum(model.reward + model.reward_width * reward_radius, model.max_reward)

    def back_up(v):
        """The paper's figure 2: add to the best state, then take the excess from the worst."""
        best_probability = np.minimum(l1_radius / 2, 1)
        p, excess = model.p.copy(), best_probability.copy()
        for outcome in np.argsort(v):
            removed = np.minimum(p[..., outcome], excess)
            p[..., outcome] -= removed
            excess -= removed
        return reward + model.gamma * (p @ v + best_probability * model.max_value)

    return model.iterate_values(back_up)


def sample_psrl(model, prior_count, sample_count, rng):
    """Return the optimal Q of each of `sample_count` MDPs from the posterior."""
    p = np.zeros((sample_count, *model.counts.shape))
    prior_probability = np.zeros(p.shape[:3])
    for s, a in np.argwhere(model.visits):
        outcomes = np.flatnonzero(model.counts[s, a])
        samples = rng.dirichlet([prior_count, *model.counts[s, a, outcomes]], sample_count)
        prior_probability[:, s, a], p[:, s, a, outcomes] = samples[:, 0], samples[:, 1:]
    noise = rng.normal(0, np.sqrt(model.reward_variance_given_outcome / model.n), p.shape[:3])
    reward = (p * (model.outcome_reward + noise[..., None])).sum(axis=3)
    reward += prior_probability * model.max_value
    return model.iterate_values(
        lambda v: reward + model.gamma * np.einsum("ksao,ko->ksa", p, v), (sample_count,)
    )
