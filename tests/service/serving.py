"""`em-pipeline serve` in a process of its own, and people who are in no sample."""

import random
import re
import time
from contextlib import contextmanager

import requests

from tests.projects import read, start

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
ZELDA = {
    "name": "Zelda Quartermaine",
    "email": "zq@example.org",
    "phone": "(303) 555-7781",
    "address": "12 Heron Wharf",
    "city": "Denver",
    "zip": "80221",
    "birth_date": "1971-02-11",
}
ZELDA_IN_THE_SHOP = {
    "customer": "Zelda Quartermaine",
    "e_mail": "zq@example.org",
    "mobile": "303.555.7781",
    "street": "12 Heron Wharf",
    "town": "Denver",
    "postcode": "80221",
    "dob": "2/11/1971",
}


def stranger(number):
    """A row of crm.csv that is like no other."""
    chance = random.Random(number)
    given, family, mailbox = ("".join(chance.choices(SYLLABLES, k=4)) for _ in range(3))
    return {"name": f"{given} {family}".title(), "email": f"{mailbox}@example.org", "zip": str(chance.randrange(10**5))}


def crm_record(folder, row):
    return read(folder / "crm.csv").set_index("id").iloc[row].to_dict()


class Client(requests.Session):
    def __init__(self, url, process=None):
        super().__init__()
        self.url, self.process, self.trust_env = url, process, False

    def request(self, method, path, **options):
        return super().request(method, self.url + path, timeout=120, **options)

    def ask(self, method, path, body=None):
        """The reply to a request that must succeed."""
        reply = self.request(method, path, json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()


@contextmanager
def served(folder, **options):
    process = start("serve", "--project", folder, "--port", 0, **options)
    try:
        said = ""
        while not (url := re.search(r"http://127\.0\.0\.1:\d+", said)):
            said += (line := process.stdout.readline())
            assert line, said
        with Client(url[0], process) as client:
            yield client
    finally:
        process.terminate()
        process.wait(60)


def wait_until(holds, seconds=180):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)
