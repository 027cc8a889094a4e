"""One file per algorithm. An options model names its own in `algorithm`."""
