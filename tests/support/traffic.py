"""Requests in the background, while a test does something to the server."""

import itertools
import threading
from contextlib import contextmanager

import httpx


@contextmanager
def traffic(url, request, connections=3):
    """`request(n)` gives a path and a body. Yields a growing list of (n, the response, or None for no answer)."""
    stop, results, numbers = threading.Event(), [], itertools.count()

    def send():
        with httpx.Client(base_url=url, trust_env=False, timeout=30) as http:
            while not stop.wait(0.002):
                number = next(numbers)
                path, body = request(number)
                try:
                    results.append((number, http.post(path, json=body)))
                except httpx.TransportError:
                    results.append((number, None))
                    stop.wait(0.05)

    threads = [threading.Thread(target=send) for _ in range(connections)]
    for thread in threads:
        thread.start()
    try:
        yield results
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def succeeded(results):
    return [number for number, reply in list(results) if reply is not None and reply.is_success]
