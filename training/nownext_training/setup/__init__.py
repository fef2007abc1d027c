"""All that is decided and checked before training starts."""
