"""Sends requests until SIGTERM, never retries one, and exits with 1 if any has failed.

Each line of standard input replaces the addresses that it sends to, as `reeve endpoints --watch` prints them.
"""

import argparse
import random
import signal
import sys
import time
from collections import Counter
from http.client import HTTPConnection, HTTPException
from threading import Event, Thread

CLIENTS = 8
PAUSE = 0.04

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--at-least", type=int, default=0, help="go on after SIGTERM until this many are sent")
parser.add_argument("--proxy-reloads", action="store_true", help="count the connections that a proxy drops apart")
options = parser.parse_args()
addresses = sys.stdin.readline().split()
answers: list[str] = []
failures: list[str] = []
dropped: list[str] = []
stopping = Event()


def follow_addresses() -> None:
    global addresses
    for line in sys.stdin:
        addresses = line.split() or addresses


def send() -> None:
    while not stopping.is_set() or len(answers) + len(failures) < options.at_least:
        connection = HTTPConnection(random.choice(addresses), timeout=30)
        try:
            connection.request("GET", "/")
            reply = connection.getresponse()
            body = reply.read().decode().strip()
            if reply.status == 200:
                answers.append(body)
            else:
                failures.append(f"{time.strftime('%X')} status {reply.status}")
        except (OSError, HTTPException) as error:
            # A proxy answers 502 for a machine that is gone, so these are its own.
            is_dropped = options.proxy_reloads and isinstance(error, ConnectionResetError | BrokenPipeError)
            (dropped if is_dropped else failures).append(f"{time.strftime('%X')} {error!r}")
        connection.close()
        time.sleep(PAUSE)


signal.signal(signal.SIGTERM, lambda *_: stopping.set())
Thread(target=follow_addresses, daemon=True).start()
clients = [Thread(target=send) for _ in range(CLIENTS)]
for client in clients:
    client.start()
for client in clients:
    client.join()

for release, machines in sorted(Counter(answer.split()[0] for answer in set(answers)).items()):
    print(f"release {release} answered from {machines} machines")
if options.proxy_reloads:
    print(f"{len(dropped)} connections dropped by the proxy itself")
for failure in failures[:10]:
    print(failure)
print(f"{len(answers) + len(failures)} requests, {len(failures)} failed")
sys.exit(1 if failures else 0)
