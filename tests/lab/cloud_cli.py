"""Stand-ins for `aws` and `openstack`, as far as the example scripts use them, with Slurm lab nodes as machines.

usage: cloud_cli.py FOLDER aws|openstack ARGUMENT...   FOLDER/refusal, if there, is the next create's error.
"""

import re
import subprocess
import sys
from pathlib import Path

folder, tool, line = Path(sys.argv[1]), sys.argv[2], " ".join(sys.argv[3:])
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


if found := has(r"run-instances .*Key=Name,Value=(.*?)}.*Key=ebb,Value=(.*?)}"):
    create(found[1], found[2])
    print("127.0.0.2")
elif found := has(r"describe-instances .*tag:ebb,Values=(\S+) \S+(?: Name=tag:Name,Values=(\S+))?$"):
    for name in tagged(found[1]):
        if found[2] in (None, name):
            print(f"id-{name}" if "InstanceId" in line else name)
elif found := has(r"(?:terminate-instances --instance-ids|server delete --wait) (\S+)$"):
    delete(found[1])
elif found := has(r"server create .*--tag (\S+) .* (\S+)$"):
    create(found[2], found[1])
elif found := has(r"server list --tags (\S+)"):
    for name in tagged(found[1]):
        print(f"id-{name} {name}")
elif has(r"server show .*addresses id-"):
    print({"cluster": ["127.0.0.2"]})
elif not has("wait instance-terminated"):
    sys.exit(f"{tool}: unexpected arguments: {line}")
