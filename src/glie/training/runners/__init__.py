"""The loops that connect learners to each kind of world."""
