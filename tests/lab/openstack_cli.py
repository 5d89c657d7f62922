"""A stand-in for `openstack`, as far as the example script uses it, with Slurm lab nodes as machines.

usage: openstack_cli.py FOLDER ARGUMENT...   FOLDER/refusal, if there, is the next create's error.
"""

import re
import subprocess
import sys
from pathlib import Path

folder, line = Path(sys.argv[1]), " ".join(sys.argv[2:])
machines = folder / "machines"


def power(verb, name):
    command = [Path(__file__).with_name("slurm.sh"), verb, folder / "slurm", name]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def create(name, tag):
    if (refusal := folder / "refusal").exists():
        sys.exit(refusal.rename(folder / "refused").read_text())
    (machines / name).write_text(tag)
    power("node-start", name)


def delete(identifier):
    power("node-stop", identifier.removeprefix("id-"))
    (machines / identifier.removeprefix("id-")).unlink()


def tagged(tag):
    return [path.name for path in machines.iterdir() if path.read_text() == tag]


def has(pattern):
    return re.search(pattern, line)


if found := has(r"server delete --wait (\S+)$"):
    delete(found[1])
elif found := has(r"server create .*--tag (\S+) .* (\S+)$"):
    create(found[2], found[1])
elif found := has(r"server list --tags (\S+)"):
    for name in tagged(found[1]):
        print(f"id-{name} {name}")
elif has(r"server show .*addresses id-"):
    print((folder / "addresses").read_text())
else:
    sys.exit(f"unexpected arguments: {line}")
