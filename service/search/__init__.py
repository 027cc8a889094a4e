"""A search's decisions, as pure functions of its stored record."""
