"""Matplotlib plots. Each function takes a result and optional axes, and returns the axes."""

from glie.utils.errors import import_optional_dependency

import_optional_dependency("matplotlib", "plot")
