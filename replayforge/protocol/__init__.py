"""What the controller and the workers pass to each other, through Redis and through files."""
