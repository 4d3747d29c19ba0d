"""Two network namespaces of our own, joined by a veth pair and to nothing else."""

import shutil
import subprocess
from contextlib import contextmanager

from tests.live.running import started

NEAR_END, FAR_END = "near", "far"
NEAR_HOSTS, FAR_HOST = ("10.77.0.11", "10.77.0.12", "10.77.0.13"), "10.77.0.2"
HOLD = ("sh", "-c", "echo; read never")


def can_make_namespaces():
    trial = ["unshare", "-rn", "ip", "link", "add", "name", NEAR_END, "type", "veth", "peer", "name", FAR_END]
    return all(map(shutil.which, ("unshare", "nsenter", "ip"))) and not subprocess.call(
        trial, stderr=subprocess.DEVNULL
    )


@contextmanager
def _namespace(*command):
    with started(*command, *HOLD, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield holder.pid, ["nsenter", "--target", str(holder.pid), "--user", "--net", "--preserve-credentials"]


@contextmanager
def veth_pair():
    """What to put before a command to run it at the near end, and at the far end."""
    with _namespace("unshare", "-rn") as (_, near), _namespace(*near, "unshare", "-n") as (far_pid, far):
        pair = f"link add name {NEAR_END} type veth peer name {FAR_END} netns {far_pid}"
        for side, first, end, hosts in ((near, [pair], NEAR_END, NEAR_HOSTS), (far, [], FAR_END, [FAR_HOST])):
            steps = [*first, *(f"address add {host}/24 dev {end}" for host in hosts), f"link set dev {end} up"]
            subprocess.run([*side, "ip", "-batch", "-"], input="\n".join(steps) + "\n", text=True, check=True)
        yield near, far
