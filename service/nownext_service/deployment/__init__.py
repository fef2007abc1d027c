"""What all replicas agree to serve."""
