"""Runs a command in a network namespace that has only loopback: `offline.py COMMAND...`

Where the system allows no such namespace, the command runs as it is, except in CI.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
LAB_PREFIX = "lab-"  # of the links to test hosts, which lead nowhere else


def is_offline():
    names = [name for _, name in socket.if_nameindex() if not name.startswith(LAB_PREFIX)]
    return not any(name != "lo" and _is_up(name) for name in names)


def _is_up(name):
    with socket.socket() as probe:
        flags = fcntl.ioctl(probe, SIOCSIFFLAGS - 1, struct.pack("16sH22x", name.encode(), 0))
    return struct.unpack_from("H", flags, 16)[0] & IFF_UP


def main(command):
    if command[0] == "--inside":
        with socket.socket() as control:
            fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        os.execvp(command[1], command[1:])
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    if shutil.which("unshare") and subprocess.run([*unshare, "true"]).returncode == 0:
        os.execvp("unshare", [*unshare, sys.executable, __file__, "--inside", *command])
    if os.environ.get("CI"):
        sys.exit("CI needs a network namespace, and can't make one")
    print("No network namespace can be made here, so this runs without one.", file=sys.stderr)
    os.execvpe(command[0], command, {**os.environ, "SHOAL_TEST_ONLINE": "1"})


if __name__ == "__main__":
    main(sys.argv[1:])
