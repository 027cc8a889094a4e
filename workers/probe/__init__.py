"""The probe: checks the environment, the networks and the datasets before training starts."""
