"""Completes the hooks of a user-defined rule, and detects kernels that would never run."""

import difflib
import inspect
from collections.abc import Mapping
from types import FunctionType

from glie.kernels.bounds import check_action_probabilities
from glie.kernels.decorators import is_user_kernel, kernel
from glie.kernels.fingerprint import Hasher
from glie.kernels.function_snapshot import is_user_function
from glie.kernels.learner import Learner
from glie.rules.exploration import compute_expected_q_value, sample_action_from_probabilities
from glie.utils.bytecode import list_names
from glie.utils.errors import GlieError

_POLICY_HOOK = "compute_action_probabilities"
_ENTRY_POINTS = ("update", "start_episode", "select_action", _POLICY_HOOK)
_DERIVED_POLICY_KERNELS = {
    "select_action": sample_action_from_probabilities,
    "policy_value": compute_expected_q_value,
}


@kernel
def _compute_checked_probabilities(learner: Learner, state: int) -> None:
    learner.compute_unchecked_probabilities(state)
    check_action_probabilities(learner, state)


def derive_policy_kernels(rule_class: type) -> dict[str, object]:
    """Return the kernels that follow from a user-defined `compute_action_probabilities`.

    They replace the inherited ones, which describe another policy.
    """
    if not is_user_kernel(policy_kernel := getattr(rule_class, _POLICY_HOOK, None)):
        return {}
    return {
        name: derived_kernel
        for name, derived_kernel in _DERIVED_POLICY_KERNELS.items()
        if _get_mro_index(rule_class, name) > _get_mro_index(rule_class, _POLICY_HOOK)
    } | {
        _POLICY_HOOK: _compute_checked_probabilities,
        "compute_unchecked_probabilities": policy_kernel,
    }


def check_policy_is_defined(rule_class: type) -> None:
    """Raise `GlieError` if `select_action` is overridden without its probabilities."""
    if _get_mro_index(rule_class, "select_action") < _get_mro_index(rule_class, _POLICY_HOOK):
        raise GlieError(
            f"{rule_class.__name__} defines select_action without {_POLICY_HOOK}(me, state), so "
            "its behaviour value would be that of another policy. Define that kernel too: it "
            "writes the probability of each action to me.action_probabilities."
        )


def _get_mro_index(rule_class: type, name: str) -> int:
    """Return the index of the first class in the MRO that defines `name`, or the MRO's length."""
    classes = rule_class.__mro__
    return next((i for i, base in enumerate(classes) if name in vars(base)), len(classes))


def list_user_kernels(rule_class: type) -> dict[str, FunctionType]:
    """Return the user-defined members that are kernels, or whose first parameter is `me`."""
    return {
        name: member
        for name, member in inspect.getmembers(rule_class)
        if is_user_kernel(member)
        or (is_user_function(member) and member.__code__.co_varnames[:1] == ("me",))
    }


def check_kernels_are_called(rule_class: type, kernels: Mapping[str, object]) -> None:
    """Raise `GlieError` for a kernel that is unreachable from the hooks that training calls.

    A subclass need not call every kernel that it inherits, so an inherited kernel is rejected only
    if its name is a near match for a hook.
    """
    reachable, names = _find_reachable_functions(kernels)
    hooks = {*_ENTRY_POINTS, *(names & kernels.keys()), *(names & {"target", "propagate_return"})}
    for name, function in list_user_kernels(rule_class).items():
        label = f"{rule_class.__name__}.{name}"
        if not hasattr(function, "is_kernel"):
            if name not in ("update", "target") and (name in hooks or name in vars(rule_class)):
                raise GlieError(f"{label} is never called, because it is not marked with @kernel.")
        elif function not in reachable:
            candidates = sorted(hooks - {name})
            if name in vars(rule_class) or difflib.get_close_matches(name, candidates, 1, 0.8):
                (nearest,) = difflib.get_close_matches(name, candidates, 1, 0)
                raise GlieError(
                    f'the kernel {label} is never called. The nearest hook is "{nearest}": rename '
                    f"the kernel, call it as me.{name}(…) from another kernel, or delete it."
                )


def _find_reachable_functions(kernels: Mapping[str, object]) -> tuple[set[FunctionType], set[str]]:
    """Return the functions that the entry points can call, and the names that they use."""
    reachable: set[FunctionType] = set()
    names: set[str] = set()
    pending = [kernels.get(name) for name in _ENTRY_POINTS]
    while pending:
        function = pending.pop()
        function = getattr(function, "py_func", function)
        if isinstance(function, FunctionType) and function not in reachable:
            reachable.add(function)
            used_names = list_names(function.__code__)
            names.update(used_names)
            pending += [*map(kernels.get, used_names), *Hasher().list_references(function)]
    return reachable, names
