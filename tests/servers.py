"""Real servers on loopback, for the tests of the review page and the service."""

import json
import threading
from contextlib import contextmanager
from http.client import HTTPConnection

from em_pipeline.web.serving import Server


def request(server_port, method, path, body=None, **headers):
    """The status and the JSON of the reply. A dict or a list is sent as JSON."""
    connection = HTTPConnection("127.0.0.1", server_port, timeout=120)
    body = json.dumps(body) if isinstance(body, dict | list) else body
    connection.request(method, path, body, {"Content-Type": "application/json"} | headers)
    response = connection.getresponse()
    return response.status, json.loads(response.read())


@contextmanager
def serving(app):
    with Server(port=0) as server:
        thread = threading.Thread(target=server.serve, args=[app], daemon=True)
        thread.start()
        request(server.port, "GET", "/is-it-up")
        try:
            yield server
        finally:
            server.stop()
            thread.join()
