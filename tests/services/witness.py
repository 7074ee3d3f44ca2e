"""A service that answers with its host's name, and records each start.

All hosts share one kernel, so a lock shows any moment at which two instances live. A child that
has left the session holds it too, and so must also be dead before the next instance starts.
"""

import fcntl
import os
import socket
import sys
import time

record, port = sys.argv[1:]
file = os.open(record, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
try:
    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    company = "alone"
except BlockingIOError:
    company = "OVERLAP"
if not os.fork():
    os.setsid()
    time.sleep(86400)
server = socket.create_server(("", int(port)))
os.write(file, f"{socket.gethostname()} {os.environ['SGETOOLS_EPOCH']} {company}\n".encode())
while True:
    with server.accept()[0] as client:
        client.sendall(socket.gethostname().encode())
