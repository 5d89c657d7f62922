import os
import subprocess

from lab.base import until


class OtherMachine:
    """A network namespace and a host name of its own, from which 127.0.0.1 is this machine."""

    def __init__(self):
        holder = subprocess.Popen(["unshare", "--net", "--uts", "sleep", "infinity"])
        until(lambda: os.readlink(f"/proc/{holder.pid}/ns/uts") != os.readlink("/proc/self/ns/uts"))
        self.wrapper = ["nsenter", f"--target={holder.pid}", "--net", "--uts"]
        link = "ip address add 10.99.0.{}/24 dev other; ip link set other up; sysctl -qw net.ipv4.conf.other.route_localnet=1"
        here = f"ip link add other type veth peer other netns {holder.pid}; {link.format(1)}"
        there = f"hostname other; {link.format(2)}; ip route add 127.0.0.0/8 via 10.99.0.1; ip route add default via 10.99.0.1"
        subprocess.run(["bash", "-ec", here], check=True)
        subprocess.run([*self.wrapper, "bash", "-ec", there], check=True)

    def close(self):
        subprocess.run(["ip", "link", "delete", "other"], check=True)
