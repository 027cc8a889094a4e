"""The actor: steps environments, and sends the experience to replay."""
