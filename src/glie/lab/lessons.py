"""Guided lessons: each is a configuration and a few pages of instructions."""

from functools import cache
from typing import Literal

from glie.lab.config import GridConfig, LabModel, LearnerConfig, SessionConfig
from glie.lab.presets import get_presets

# This seed behaves like the majority in the lessons whose outcome varies by seed.
REPRESENTATIVE_SEED = 2
_TD_RULES = ("sarsa", "q-learning")


class LessonPage(LabModel):
    """A page's text, and the button whose `action` leads to the next. The last has no button."""

    text: str
    button_label: str | None = None
    action: Literal["episode", "until", "histogram"] | None = None
    until: int | None = None


class Lesson(LabModel):
    name: str
    title: str
    setup: SessionConfig
    pages: list[LessonPage]


@cache
def get_lessons() -> list[Lesson]:
    return [
        _build_trap_lesson(),
        _build_cliff_lesson(),
        _build_exploration_lesson(),
        _build_improvement_lesson(),
        _build_glie_lesson(),
    ]


def build_default_config(world: GridConfig) -> SessionConfig:
    """Return SARSA and Q-learning on `world`, for a session without a lesson."""
    return SessionConfig(world=world, learners=[LearnerConfig(rule=rule) for rule in _TD_RULES])


def _vary_epsilon(rule: str, alpha: str, epsilons: list[str]) -> list[LearnerConfig]:
    return [LearnerConfig(rule=rule, alpha=alpha, epsilon=epsilon) for epsilon in epsilons]


def _create_run_page(episode: int, text: str) -> LessonPage:
    return LessonPage(
        text=text, button_label=f"Run to episode {episode:,}", action="until", until=episode
    )


def _create_histogram_page(text: str) -> LessonPage:
    return LessonPage(text=text, button_label="Run 1,000 seeds", action="histogram")


def _build_trap_lesson() -> Lesson:
    return Lesson(
        name="trap",
        title="SARSA’s trap",
        setup=SessionConfig(
            world=get_presets()["gridworld"],
            learners=[LearnerConfig(rule=rule, alpha="0.01") for rule in _TD_RULES],
            seed=REPRESENTATIVE_SEED,
        ),
        pages=[
            _create_run_page(
                100,
                "Two learners with the same α, ε and seed. They differ in one term: SARSA backs up "
                "the action that it takes next, and Q-learning the best one.",
            ),
            _create_histogram_page(
                "Look at the moves that lead towards the hazards. SARSA blames them for the falls "
                "that came after, so they turn negative, and doing nothing, worth 0, can look "
                "best. Q-learning’s max ignores those falls. How typical is this seed?"
            ),
            _create_run_page(
                1_000,
                "About two SARSA seeds in three are trapped: their greedy policy never ends the "
                "episode. No Q-learning seed is. Is the trap for ever?",
            ),
            LessonPage(
                text="No. Exploring finds the goal now and then, and its value spreads back until "
                "it outweighs the fear. Run the seeds again: nearly all are now optimal."
            ),
        ],
    )


def _build_cliff_lesson() -> Lesson:
    return Lesson(
        name="cliff",
        title="The cliff",
        setup=SessionConfig(
            world=get_presets()["cliff"],
            learners=[LearnerConfig(rule=rule, alpha="0.5") for rule in _TD_RULES],
        ),
        pages=[
            _create_run_page(
                500,
                "Each step costs 1. A fall costs 100 and leads back to the start. Both learners "
                "take a random action one time in ten.",
            ),
            _create_histogram_page(
                "Q-learning’s arrows hug the edge: the optimal path, worth −13. SARSA’s keep "
                "away from it. Now compare the values while exploring: at the edge, a random "
                "step is a fall."
            ),
            LessonPage(
                text="Q-learning finds the best policy for an agent that will stop exploring. "
                "SARSA learns for one that never stops, and mostly earns more as it learns. "
                "Set its ε to 0.01 and α to 0.1, play on, and watch the dashed line."
            ),
        ],
    )


def _build_exploration_lesson() -> Lesson:
    near_goal = {"kind": "goal", "reward": 1, "ends": True}
    world = GridConfig.from_payload(
        {
            "name": "near-and-far",
            "map": [".....", "NS...", ".....", "....G"],
            "legend": {
                **get_presets()["gridworld"].legend,
                "N": near_goal,
                "G": near_goal | {"reward": 10},
            },
        }
    )
    return Lesson(
        name="exploration",
        title="Explore or exploit",
        setup=SessionConfig(
            world=world,
            learners=_vary_epsilon("q-learning", "0.5", ["0", "0.1", "0.7"]),
            seed=REPRESENTATIVE_SEED,
        ),
        pages=[
            _create_run_page(
                2_000,
                "A reward of 1 lies next door, and one of 10 far away. Three Q-learners differ "
                "only in ε: they explore never, seldom and mostly.",
            ),
            _create_histogram_page(
                "A learner that has found the small reward takes it again and again, and so "
                "learns nothing new. Show Visits to see where each has been."
            ),
            LessonPage(
                text="Only the bold one reliably finds the 10, and it pays for that: see its "
                "value while exploring. There is another way. Give the first learner Q₀ = 10, "
                "and hope alone makes it try everything."
            ),
        ],
    )


def _build_improvement_lesson() -> Lesson:
    return Lesson(
        name="improvement",
        title="ε-greedy improvement",
        setup=SessionConfig(
            world=get_presets()["gridworld"],
            learners=_vary_epsilon("monte-carlo", "1/n", ["0.1", "0.3"]),
        ),
        pages=[
            LessonPage(
                text="Monte Carlo takes turns. It follows its ε-greedy policy for a whole episode "
                "without learning, and only then looks back.",
                button_label="Run one episode",
                action="episode",
            ),
            _create_run_page(
                10_000,
                "The backward pass evaluates: G ← R + γ·G, and each pair’s first visit is averaged "
                "into Q. The arrows then follow the new Q, and that is the improvement. With "
                "exact values, the new ε-greedy policy is never worse than the old.",
            ),
            LessonPage(
                text="The dashed lines fall, but not to 0. No policy that explores with ε = 0.1 "
                "is worth more than 48.6 here, and the optimum is 59.0. To close that gap, ε has "
                "to fade: see the lesson on GLIE."
            ),
        ],
    )


def _build_glie_lesson() -> Lesson:
    return Lesson(
        name="glie",
        title="GLIE",
        setup=SessionConfig(
            world=get_presets()["gridworld"],
            learners=_vary_epsilon("monte-carlo", "1/n", ["0.3", "1/k", "1/k^0.25"]),
            seed=REPRESENTATIVE_SEED,
        ),
        pages=[
            _create_run_page(
                2_000,
                "Greedy in the Limit with Infinite Exploration: try every pair endlessly, yet let "
                "ε fade. Here ε stays fixed, fades fast, or fades slowly with the episode k.",
            ),
            _create_histogram_page(
                "The fixed ε is never greedy, so its dashed line stays up. With 1/k the two lines "
                "have met, but have they met at 0? One seed cannot tell."
            ),
            LessonPage(
                text="The textbook’s 1/k leaves about half of the seeds short of the optimum. A "
                "pair that needs two exploring moves is tried with probability 1/k², which has "
                "a finite sum. The slow fade gets nine in ten there, and more with time."
            ),
        ],
    )
