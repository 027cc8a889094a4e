"""Network parts that algorithms put together."""
