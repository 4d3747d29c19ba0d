import re

PASSWORD = "correct horse battery"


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
