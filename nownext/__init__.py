"""nownext: next-item recommendations that know what time it is."""
