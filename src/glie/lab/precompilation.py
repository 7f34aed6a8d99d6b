"""Compiles the lessons' rules in the background, before a request needs them."""

import threading

from glie.lab.config import LAB_RULES, LearnerConfig
from glie.lab.learner_inspection import inspect_learner
from glie.lab.lessons import get_lessons
from glie.lab.panel_run import grade_run
from glie.training.trainer import Trainer


class Precompiler:
    """`current_task` is the title of the rule being compiled, or None when compilation is done."""

    def __init__(self) -> None:
        self.current_task: str | None = None

    def start(self) -> threading.Thread:
        self.current_task = "the engine"
        thread = threading.Thread(target=self._compile_rules, daemon=True)
        thread.start()
        return thread

    def _compile_rules(self) -> None:
        try:
            configs = [lesson.setup for lesson in get_lessons()]
            rule_names = dict.fromkeys(
                learner.rule for config in configs for learner in config.learners
            )
            for record in (True, False):  # panels record transitions; the histogram does not
                for name in rule_names:
                    self.current_task = LAB_RULES[name].title
                    rule = LearnerConfig(rule=name).build_rule()
                    trainer = Trainer(configs[0].world.build_world(), rule, steps=1, record=record)
                    trainer.run()
                    grade_run(trainer)
                    inspect_learner(trainer)
        finally:
            self.current_task = None
