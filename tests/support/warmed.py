"""Importing this loads Numba's loops, so that no server that is forked afterwards has to."""

from nownext_core.recommend.warm_up import warm_up

warm_up()
