"""An experiment's state machine. Pure functions: the reconciler does the I/O."""
