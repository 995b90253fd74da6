"""A worker with one guarantee removed, to show that the fault test notices. SABOTAGE names which."""

import os

from driftmill.cli.main import main
from driftmill.topology.backends import redis
from driftmill.topology.backends.kafka import broker

if os.environ["SABOTAGE"] == "fence":
    lines = redis._SAVE.splitlines()
    redis._SAVE = "\n".join(line for line in lines if "then return" not in line)
else:
    spout = broker.KafkaBroker.spout
    broker.KafkaBroker.spout = lambda self, offsets: spout(self, {})

main()
