"""All that a web page can reach with the public key. Such a request never gets to the other routes."""
