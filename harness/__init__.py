"""What tests and benchmarks share: real servers, a real controller, and runs in lock step."""

from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
