"""What every worker needs: its context, main loop, heartbeat and errors."""
