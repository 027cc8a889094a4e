"""What every worker needs: its context, clock, main loop, heartbeat and errors."""
