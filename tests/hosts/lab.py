"""Test hosts on one machine, each in network, PID and mount namespaces of its own.

They hang on a bridge in the caller's network namespace, which must have no way out. The caller
reaches every host that is up, whatever is cut between them. All of it ends with the caller.
"""

import contextlib
import itertools
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil

from tests.offline import LAB_PREFIX, is_offline

CHECKOUT = Path(__file__).parents[2]
HOME = Path("/home")  # as every host sees its own
MAX_HOSTS = 9
TOOLS = ("cron", "ip", "nft", "nsenter", "unshare", "rsync", "ssh", "ssh-keygen", "sshd")

_numbers = itertools.count()

RULES = """
table bridge {name} {{
  set cuts {{ type ipv4_addr . ipv4_addr; }}
  chain between {{ type filter hook forward priority 0; ip saddr . ip daddr @cuts drop; }}
}}
"""

SSHD = """\
HostKey {home}/.ssh/id_ed25519
AuthorizedKeysFile {home}/.ssh/id_ed25519.pub
PasswordAuthentication no
StrictModes no
SetEnv {env}
"""

# What outlasts a crash: the home, the disk that is mounted in it, and the crontab.
MACHINE = """
for file in {etc}/*; do mount --bind "$file" "/etc/$(basename "$file")"; done
mount --bind {folder}/crontabs /var/spool/cron/crontabs
mount --bind {folder}/home {home}
{disk}
echo; read
"""

# The shell is the host's init. It reaps orphans, and takes the host down at its last `read`.
BOOT = """
for folder in /mnt /run /dev/shm; do mount -t tmpfs tmpfs $folder; done
for path in {shared}; do
  case "$path" in /tmp/*) mount --mkdir --bind "$path" "/mnt/${{path#/tmp/}}";; esac
done
mount --rbind /mnt /tmp
mkdir /run/sshd
hostname {name}
ip link set lo up
echo; read
ip address add {address}/24 dev eth0
ip link set eth0 up
{sshd} -f /home/.ssh/sshd_config
cron
echo; read
"""


def missing():
    """Why there can be no lab here, if there can't."""
    if sys.platform != "linux" or os.geteuid():
        return "test hosts need root on Linux"
    if absent := [tool for tool in TOOLS if not shutil.which(tool)]:
        return f"test hosts need {', '.join(absent)}"
    return None if is_offline() else "test hosts need a network namespace: use `make test`"


class Lab:
    """Every command on a host gets `env`. A host has a /tmp of its own, but sees `shared` there."""

    def __init__(self, folder, env=None, shared=()):
        self.folder, self.hosts = Path(folder), []
        number = next(_numbers) % 256
        self.name, self.subnet = f"{LAB_PREFIX}{number}", f"10.77.{number}"  # it names the bridge
        self.env = {"LANG": "C.UTF-8", **(env or {})}
        self.shared = [CHECKOUT, sys.prefix, *shared]

    def __enter__(self):
        assert not missing(), missing()
        etc = self.folder / "etc"
        etc.mkdir(parents=True)
        others = Path("/etc/passwd").read_text().splitlines()
        users = [f"root:*:0:0::{HOME}:/bin/bash", *(u for u in others if not u.startswith("root:"))]
        (etc / "passwd").write_text("\n".join(users) + "\n")
        names = "".join(f"{self.address_of(k)} host{k}\n" for k in range(MAX_HOSTS))
        (etc / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
        (etc / "environment").write_text("".join(f"{k}={v}\n" for k, v in self.env.items()))
        (etc / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")
        (etc / "resolv.conf").write_text("nameserver 127.0.0.1\n")  # where none listens

        ssh = self.folder / "ssh"
        ssh.mkdir()
        _run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", ssh / "id_ed25519")
        (ssh / "known_hosts").write_text(f"* {(ssh / 'id_ed25519.pub').read_text()}")
        env = " ".join(shlex.quote(f"{name}={value}") for name, value in self.env.items())
        (ssh / "sshd_config").write_text(SSHD.format(home=HOME, env=env))

        # Left alone, a bridge takes the hardware address of a port, and changes it with them.
        _run("ip", "link", "add", self.name, "address", "02:00:00:00:00:ff", "type", "bridge")
        _run("ip", "address", "add", f"{self.subnet}.1/24", "dev", self.name)
        _run("ip", "link", "set", self.name, "up")
        _run("nft", RULES.format(name=self.name))
        return self

    def __exit__(self, *_):
        for host in self.hosts:
            host.scrap()
        _run("nft", f"delete table bridge {self.name}")
        _run("ip", "link", "delete", self.name)

    def add(self, disk_bytes=None):
        """A new host, booted. With `disk_bytes`, its data folder is a disk of that size."""
        assert len(self.hosts) < MAX_HOSTS
        self.hosts.append(host := Host(self, len(self.hosts), disk_bytes))
        host.boot()
        return host

    def address_of(self, number):
        return f"{self.subnet}.{10 + number}"

    def cut(self, one, other, *, one_way=False):
        """Drop every packet from `one` to `other`, and those that go back unless `one_way`."""
        for source, target in [(one, other)] if one_way else [(one, other), (other, one)]:
            link = f"{source.address} . {target.address}"
            _run("nft", f"add element bridge {self.name} cuts {{ {link} }}")

    def isolate(self, host):
        for other in self.hosts:
            if other is not host:
                self.cut(host, other)

    def heal(self):
        _run("nft", f"flush set bridge {self.name} cuts")


class Host:
    DATA = HOME / "shoal/data"

    def __init__(self, lab, number, disk_bytes):
        self.lab, self.number = lab, number
        self.name, self.address = f"host{number}", lab.address_of(number)
        self._port, self._system = f"{lab.name}-{number}", None
        folder = lab.folder / self.name
        shutil.copytree(lab.folder / "ssh", folder / "home/.ssh")
        (folder / "home/.bashrc").touch()
        (folder / "crontabs").mkdir()
        disk = f"mount --mkdir -t tmpfs -o size={disk_bytes} tmpfs {self.DATA}"
        script = MACHINE.format(
            folder=shlex.quote(str(folder)),
            etc=shlex.quote(str(lab.folder / "etc")),
            home=HOME,
            disk=disk if disk_bytes else "",
        )
        self._machine = self._shell(["unshare", "--mount"], script)
        self.home, self.data = folder / "home", self.path(self.DATA)

    def __repr__(self):
        return self.name

    def path(self, inside):
        """How the caller reaches a file in the host's home, even while the host is down."""
        return Path(f"/proc/{self._machine.pid}/root{inside}")

    @property
    def is_up(self):
        return self._system is not None

    def boot(self):
        """Start it with its home as it was, and with sshd and cron."""
        assert not self.is_up
        script = BOOT.format(
            shared=shlex.join(map(str, self.lab.shared)),
            name=self.name,
            address=self.address,
            sshd=shutil.which("sshd"),
        )
        enter = ["nsenter", "--mount", "--target", str(self._machine.pid)]
        unshare = ["unshare", "--net", "--uts", "--pid", "--kill-child", "--mount-proc"]
        self._system = self._shell([*enter, *unshare], script)
        (self._init,) = psutil.Process(self._system.pid).children()
        peer = ["eth0", "address", f"02:00:00:00:00:{self.number:02x}", "netns", self._init.pid]
        _run("ip", "link", "add", self._port, "type", "veth", "peer", "name", *peer)
        _run("ip", "link", "set", self._port, "master", self.lab.name, "up")
        self._system.stdin.write(b"\n")
        assert self._system.stdout.readline(), f"{self} did not boot"

    def crash(self):
        """It vanishes. Its link goes first, so no peer gets a reset."""
        _run("ip", "link", "delete", self._port)
        self._system.communicate(b"\n")  # as its init ends, the kernel kills all the rest
        self._system = None

    def scrap(self):
        if self.is_up:
            self.crash()
        self._machine.communicate(b"\n")

    def pause(self):
        """Stop its processes. Its kernel goes on acknowledging packets."""
        stopped = set()
        while fresh := set(self.processes()) - stopped:
            for process in fresh:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
            stopped |= fresh

    def resume(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()

    def processes(self):
        """Those that were started in the background, or over ssh."""
        return self._init.children(recursive=True) if self.is_up else []

    def strays(self):
        """How often since it booted it had no route for something, and asked a name server."""
        rows = [row.split() for row in self.run("cat /proc/net/snmp").stdout.splitlines()]
        counts = {}
        for names, values in zip(rows[::2], rows[1::2], strict=True):
            counts |= {names[0] + name: value for name, value in zip(names, values, strict=True)}
        return int(counts["Ip:OutNoRoutes"]), int(counts["Udp:NoPorts"])

    def run(self, script, *, check=True, timeout_s=120):
        """Run a shell script in the host's home. Its errors are in the result's `stdout` too."""
        enter = ["nsenter", "--net", "--uts", "--pid", "--mount", "--target", str(self._init.pid)]
        done = subprocess.run(
            [*enter, "bash", "-ec", f"cd\n{script}"],
            env=self._env(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=timeout_s,
        )
        assert not (check and done.returncode), f"{self}: {script}\n{done.stdout}"
        return done

    def _env(self):
        path = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
        return {"PATH": path, "HOME": str(HOME), "USER": "root", **self.lab.env}

    def _shell(self, prefix, script):
        """Start a script, and wait for its first line."""
        shell = subprocess.Popen(
            [*prefix, "bash", "-ec", script],
            env=self._env(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        assert shell.stdout.readline(), f"{self} could not be set up"
        return shell


def _run(*command):
    subprocess.run(list(map(str, command)), check=True)
