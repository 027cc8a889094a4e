"""Speed and scale, side by side with peers: `make benchmark`."""
