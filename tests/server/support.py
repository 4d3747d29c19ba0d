import re
import threading
from contextlib import contextmanager

from epitope.server.listener import Listener

PASSWORD = "correct horse battery"


@contextmanager
def serving(state, certificate=None, key=None, largest_upload=20_000_000, is_hub=False):
    """A real server, on a free loopback port."""
    listener = Listener(state, "127.0.0.1", 0, certificate, key, (), largest_upload, is_hub)
    thread = threading.Thread(target=listener.run)
    thread.start()
    try:
        yield listener
    finally:
        listener.stop()
        thread.join()


def log_in(client, name):
    client.post("/api/login", json={"name": name, "password": PASSWORD}).raise_for_status()
    client.headers["X-CSRF-Token"] = re.search(r'name="csrf-token" content="(\w+)"', client.get("/audit").text)[1]
    return client


def routes(client, *methods):
    """Every documented request, with a made-up id."""
    paths = client.get("/api/openapi.json").json()["paths"]
    return [
        (method.upper(), re.sub(r"\{\w+\}", "x", path))
        for path, operations in paths.items()
        for method in operations
        if method.upper() in methods and path not in ("/api/login", "/api/setup", "/api/logout")
    ]
