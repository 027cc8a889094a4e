"""Workers as Jobs on a Kubernetes cluster."""
