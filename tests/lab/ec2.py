"""moto, behind a proxy that adds what EC2 has and moto lacks: tokens, capacity, lag, pages, spot, and machines."""

import base64
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from datetime import UTC, datetime
from http.server import ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode
from xml.etree import ElementTree

import yaml

from lab.base import LAB, ROOT, free_port, script, until
from lab.proxy import Handler
from lab.systemd import TOOLS

AWS = TOOLS / "aws/bin"
REGION = "eu-central-1"


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")


def error(status, code):
    return (
        status,
        f"<Response><Errors><Error><Code>{code}</Code><Message>so it is</Message></Error></Errors></Response>",
    )


def listing(action, name, items, token=""):
    items = "".join(f"<item>{item}</item>" for item in items)
    return 200, f"<{action}Response><{name}>{items}</{name}><nextToken>{token}</nextToken></{action}Response>"


class Moto:
    def __init__(self):
        self.url = f"http://127.0.0.1:{(port := free_port())}"
        self.process = subprocess.Popen(
            [AWS / "moto_server", f"--port={port}"], stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        )
        until(self.reset)

    def reset(self):
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(f"{self.url}/moto-api/reset", b"")

    def send(self, query):
        service = "sts" if query["Action"].startswith("Assume") else "ec2"
        headers = {
            "Authorization": f"AWS4-HMAC-SHA256 Credential=lab/20270101/{REGION}/{service}/aws4_request"
        }
        request = urllib.request.Request(
            self.url, urlencode({"Version": "2016-11-15"} | query).encode(), headers
        )
        try:
            reply = urllib.request.urlopen(request)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        return reply.status, re.sub(r' xmlns="[^"]*"', "", reply.read().decode())

    def make(self, action, field, **query):
        return ElementTree.fromstring(self.send({"Action": action} | query)[1]).findtext(f".//{field}")

    def close(self):
        self.process.kill()


class Front(Handler):
    def do_POST(self):
        ec2 = self.server.ec2
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = ec2.exchange({"path": self.path, "headers": headers, "body": body})
        self.close_connection = answer is None
        if answer:
            self.reply(answer[0], answer[1].encode())

    def do_PUT(self):
        self.reply(200, b"metadata-token")

    def do_GET(self):
        """The metadata of the instance /INDEX, and a container's agent."""
        ec2, (_, index, path) = self.server.ec2, self.path.split("/", 2)
        answers = {"ami-launch-index": index, "placement/region": REGION, "iam/security-credentials/": "head"}
        if {self.headers["X-aws-ec2-metadata-token"], self.headers["Authorization"]} != {
            "metadata-token",
            None,
        }:
            self.reply(401)
        else:
            self.reply(
                200, (answers.get(path.removeprefix("latest/meta-data/")) or ec2.issue_credentials()).encode()
            )


class Ec2:
    """`before` and `after` get each query. The first may answer in EC2's place, and either may lose the reply."""

    LOST = object()

    def __init__(self, moto, folder, boots=True):
        self.moto, self.folder, self.boots = moto, folder, boots
        moto.reset()
        vpc = moto.make("CreateVpc", "vpcId", CidrBlock="10.0.0.0/16")
        self.subnets = [
            moto.make(
                "CreateSubnet",
                "subnetId",
                VpcId=vpc,
                CidrBlock=f"10.0.{16 * i}.0/20",
                AvailabilityZone=REGION + zone,
            )
            for i, zone in enumerate("ab")
        ]
        image = moto.make("DescribeImages", "imageId")
        for name in ("slurm-node", "dask-worker"):
            moto.make(
                "CreateLaunchTemplate",
                "launchTemplateId",
                LaunchTemplateName=name,
                **{"LaunchTemplateData.ImageId": image},
            )
        self.before = self.after = lambda query: None
        self.capacity = lambda query: sys.maxsize
        self.lag, self.page_size, self.key_lifetime = 0, 1000, 3600
        self.keys = {"lab": ("lab-secret", sys.maxsize)}  # with their secrets and ends
        self.warned, self.prices = {}, []
        self.exchanges, self.queries, self.tokens = [], [], {}
        self.live, self.launched, self.most_live = {}, {}, 0  # by id
        self.lock = threading.RLock()
        server = ThreadingHTTPServer(("127.0.0.1", 0), Front)
        server.ec2, server.handle_error = self, lambda *_: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.url = f"http://127.0.0.1:{server.server_port}"
        self.environment = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "lab",
            "AWS_SECRET_ACCESS_KEY": "lab-secret",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(folder / "aws-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(folder / "aws-credentials"),
        }
        (folder / "image").mkdir()
        script(folder / "image/hostnamectl", "echo $2 >name")
        script(folder / "image/systemctl", f"exec {LAB}/slurm.sh node-start {folder}/slurm $(<name)")
        script(folder / "image/systemd-run", 'shift 3; exec "$@" --no-dashboard')

    def issue_credentials(self):
        key, end = f"key{len(self.keys)}", int(time.time() + self.key_lifetime)
        self.keys[key] = f"secret-of-{key}", end
        return json.dumps(
            {
                "AccessKeyId": key,
                "SecretAccessKey": self.keys[key][0],
                "Token": f"token-of-{key}",
                "Expiration": iso(end),
            }
        )

    def pool(self, example, probe, **scaler):
        """That of config/EXAMPLE-aws."""
        shutil.copytree(ROOT / f"config/{example}-aws", self.folder / example, dirs_exist_ok=True)
        (pool,) = yaml.safe_load((self.folder / example / "ebb.yaml").read_text())["pools"].values()
        pool["scaler"] |= {
            "subnets": self.subnets,
            "list_every": "1s",
            "user_data": f"{example}/{pool['scaler']['user_data']}",
        } | scaler
        return pool | {"probe": probe, "scale_down": {"grace": "1s"}}

    def sent(self, action):
        return [query for query in self.queries if query["Action"] == action]

    def exchange(self, request):
        query = dict(parse_qsl(request["body"]))
        key = re.search(r"Credential=(.*?)/|$", request["headers"].get("authorization", ""))[1]
        secret, end = self.keys.get(key, ("", sys.maxsize))
        self.queries.append(query | {"key": key})
        answer = error(400, "RequestExpired") if time.time() > end else self.before(query)
        if answer is None:
            with self.lock:
                answer = self.carry_out(query)
            answer = self.after(query) or answer
        self.exchanges.append(
            request | {"secret": secret, "reply": answer is not self.LOST and answer[0] == 200 and answer[1]}
        )
        return None if answer is self.LOST else answer

    def carry_out(self, query):
        action = query["Action"]
        if "DryRun" in query:
            return self.moto.send(query) if action == "RunInstances" else error(412, "DryRunOperation")
        ways = {
            "RunInstances": self.run,
            "DescribeInstances": self.describe,
            "TerminateInstances": self.terminate,
            "DescribeSpotInstanceRequests": self.describe_warnings,
            "DescribeSpotPriceHistory": self.describe_prices,
            "AssumeRole": self.assume_role,
            "AssumeRoleWithWebIdentity": self.assume_role,
        }
        return ways.get(action, self.moto.send)(query)

    def assume_role(self, query):
        status, reply = self.moto.send(query)
        field = ElementTree.fromstring(reply).findtext
        self.keys[field(".//AccessKeyId")] = field(".//SecretAccessKey"), sys.maxsize
        return status, reply

    def run(self, query):
        if query["ClientToken"] in self.tokens:
            first, answer = self.tokens[query["ClientToken"]]
            return answer if first == query else error(400, "IdempotentParameterMismatch")
        count = min(int(query["MaxCount"]), self.capacity(query))
        if count < int(query["MinCount"]):
            return error(500, "InsufficientInstanceCapacity")
        status, reply = self.moto.send(query | {"MinCount": count})  # which is all that moto starts
        for instance in ElementTree.fromstring(reply).findall("instancesSet/item"):
            identifier = instance.findtext("instanceId")
            self.launched[identifier] = query | {"at": time.time()}
            self.live[identifier] = self.boots and self.boot(
                identifier, instance.findtext("amiLaunchIndex"), query["UserData"]
            )
        self.most_live = max(self.most_live, len(self.live))
        self.tokens[query["ClientToken"]] = query, (status, self.with_local_addresses(reply))
        return self.tokens[query["ClientToken"]][1]

    @staticmethod
    def with_local_addresses(reply):
        return re.sub(r"(?<=<privateIpAddress>)[^<]*", "127.0.0.2", reply)

    def boot(self, identifier, index, user_data):
        (home := self.folder / identifier).mkdir()
        (home / "user-data").write_bytes(base64.b64decode(user_data))
        path = f"{self.folder}/image:{Path(sys.executable).parent}:{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"{self.url}/{index}"}
        with (home / "log").open("w") as log:
            return subprocess.Popen(
                ["bash", "user-data"],
                cwd=home,
                env=environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def is_listed(self, identifier):
        return time.time() >= self.launched[identifier]["at"] + self.lag

    def describe(self, query):
        first = int(query.pop("NextToken", 0))
        size = min(self.page_size, int(query.pop("MaxResults", 1000)))
        reply = ElementTree.fromstring(self.with_local_addresses(self.moto.send(query)[1]))
        found = [
            each
            for each in reply.findall("reservationSet/item/instancesSet/item")
            if self.is_listed(each.findtext("instanceId"))
        ]
        page = (
            f"<instancesSet>{ElementTree.tostring(each, 'unicode')}</instancesSet>"
            for each in found[first : first + size]
        )
        return listing(
            "DescribeInstances", "reservationSet", page, first + size if first + size < len(found) else ""
        )

    def terminate(self, query):
        identifiers = [value for key, value in query.items() if key.startswith("InstanceId.")]
        if not all(map(self.is_listed, identifiers)):
            return error(400, "InvalidInstanceID.NotFound")
        answer = self.moto.send(query)
        for identifier in identifiers:
            if machine := self.live.pop(identifier, None):
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(machine.pid, signal.SIGKILL)
                if (name := self.folder / identifier / "name").exists():
                    subprocess.run(
                        [LAB / "slurm.sh", "node-stop", self.folder / "slurm", name.read_text().strip()],
                        check=True,
                    )
        return answer

    def take_back(self, identifier):
        with self.lock:
            self.terminate({"Action": "TerminateInstances", "InstanceId.1": identifier})

    def describe_warnings(self, query):
        status = "<status><code>marked-for-termination</code><updateTime>{}</updateTime></status>"
        items = (
            f"<instanceId>{identifier}</instanceId>{status.format(iso(at))}"
            for identifier, at in self.warned.items()
        )
        return listing(query["Action"], "spotInstanceRequestSet", items)

    def describe_prices(self, query):
        """`prices` holds zones, types, times and prices."""
        item = (
            "<availabilityZone>{}</availabilityZone><instanceType>{}</instanceType><timestamp>{}</timestamp>"
            "<spotPrice>{}</spotPrice><productDescription>Linux/UNIX</productDescription>"
        )
        items = (item.format(REGION + zone, kind, iso(at), price) for zone, kind, at, price in self.prices)
        return listing(query["Action"], "spotPriceHistorySet", items)

    def audit(self):
        """What the AWS CLI's signer and API model find wrong with the exchanges so far."""
        command = [AWS / "python", "-P", LAB / "aws_audit.py"]
        return subprocess.check_output(command, input=json.dumps(self.exchanges), text=True)
