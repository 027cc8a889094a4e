"""How workers exchange data. No other part of the workers knows that Redis carries it."""
