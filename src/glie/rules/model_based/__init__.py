"""Rules that plan on an empirical model."""
