"""What callers send and get. The server, the client and Python share these models."""
