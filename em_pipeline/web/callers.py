"""Which requests are answered.

Binding loopback does not keep other sites out: a page in the user's browser can send requests there, and can point its
own name at 127.0.0.1. The first shows in the Origin header, and the second in Host.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

ANY_HOST = "*"
_LOOPBACK = r"(?:127\.0\.0\.1|localhost|\[::1\])"
_PORT = r"(?::\d+)?"
LOOPBACK_ORIGIN = rf"https?://{_LOOPBACK}{_PORT}"


@dataclass(frozen=True)
class Callers:
    """By default: programs that call the server by a loopback name, and the server's own pages."""

    hosts: Collection[str] = ()  # further names of the server, without a port, or ANY_HOST
    origins: Collection[str] = ()  # other sites whose pages may call it, such as https://crm.example
    loopback_origins: bool = False  # whether the pages of other local servers may

    def allows_host(self, host: str) -> bool:
        """Any port will do, so that an SSH tunnel works."""
        names = "|".join([_LOOPBACK, *map(re.escape, self.hosts)])
        return ANY_HOST in self.hosts or bool(re.fullmatch(f"(?:{names}){_PORT}", host, re.IGNORECASE))

    def allows_origin(self, origin: str | None, host: str) -> bool:
        if origin in (None, f"http://{host}", *self.origins):
            return True
        return self.loopback_origins and bool(re.fullmatch(LOOPBACK_ORIGIN, str(origin)))
