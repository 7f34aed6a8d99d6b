"""The policy that Figures 5.1 and 5.3 evaluate."""


def build_stick_on_20_policy(world):
    """Hit below 20. The states that are not tuples are naturals and the end."""
    hits = [isinstance(state, tuple) and state[0] < 20 for state in world.states]
    return [world.action_labels.find("hit" if hit else "stick") for hit in hits]
