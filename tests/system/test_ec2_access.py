"""Credentials, rights and the policy of the ec2 scaler, on lab.ec2."""

import json
import re
import time

import pytest
from lab.base import ROOT, script, throughout, until
from lab.ec2 import REGION, error

ROLE = "arn:aws:iam::123456789012:role/head"


@pytest.fixture
def check(ebb, ec2, dask):
    ebb.policy["pools"]["work"] = ec2.pool("dask", dask.probe)

    def check(code=0):
        ebb.write()
        return ebb.run("check", "--connect", code=code)

    return check


def test_each_source_of_credentials_in_the_order_of_the_cli(ebb, ec2, check, folder, monkeypatch):
    config, credentials = folder / "aws-config", folder / "aws-credentials"
    for name in ("file", "config", "process", "source"):
        ec2.keys[name] = f"{name}/secret+", time.time() + 999
    keys = lambda name: f"aws_access_key_id = {name}\r\nAWS_SECRET_ACCESS_KEY={name}/secret+\r\n"
    printed = json.dumps({"Version": 1, "AccessKeyId": "process", "SecretAccessKey": "process/secret+"})
    process = f'credential_process = "{script(folder / "my login", f"echo {printed!r}")}" --quiet\n'
    (folder / "token").write_text("web-identity-token\n")
    (folder / "agent-token").write_text("metadata-token\n")
    settings = {
        "AWS_WEB_IDENTITY_TOKEN_FILE": folder / "token",
        "AWS_ROLE_ARN": ROLE,
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{ec2.url}/agent/credentials",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": folder / "agent-token",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"{ec2.url}/0",
        "AWS_EC2_METADATA_DISABLED": "false",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    del ebb.pool["scaler"]["region"]

    def comes_from(source, key):
        assert f"{REGION}, with credentials from {source}" in check()
        assert ec2.queries[-1]["key"].startswith(key)

    credentials.write_text(f"\ufeff; mine\r\n\r\n[other]\r\n{keys('source')}[default]\r\n{keys('file')}")
    config.write_text(f"[default]\ns3 =\n  region = elsewhere\n{process}{keys('config')}")
    comes_from("the variables", "lab")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    comes_from(f"the role {ROLE}", "ASIA")
    monkeypatch.delenv("AWS_WEB_IDENTITY_TOKEN_FILE")
    comes_from("the profile default", "file")
    credentials.write_text(f"[other]\n{keys('source')}")
    comes_from("credential_process", "process")
    config.write_text(
        f"[default]\n{keys('config')}[profile  admin]\nrole_arn = {ROLE}\nsource_profile = other\nregion = {REGION}"
    )
    comes_from("the profile default", "config")
    ebb.pool["scaler"]["profile"] = "admin"
    comes_from(f"the role {ROLE}", "ASIA")
    assert ec2.sent("AssumeRole")[-1]["key"] == "source"
    config.unlink()
    assert "has the profile admin" in check(code=1)
    del ebb.pool["scaler"]["profile"]
    comes_from("the container's role", "key")
    monkeypatch.delenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")
    comes_from("the instance's role head", "key")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    assert "set scaler.region" in check(code=1)
    monkeypatch.setenv("AWS_REGION", REGION)
    assert "no AWS credentials" in check(code=1)


def test_credentials_are_renewed_before_they_expire_and_when_they_are_refused(ebb, ec2, dask, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", f"{ec2.url}/0")
    ec2.key_lifetime = 6
    ebb.start(ec2.pool("dask", dask.probe, list_every="200ms"))
    until(lambda: len(ec2.keys) > 3)
    assert all(exchange["reply"] for exchange in ec2.exchanges)

    ec2.key_lifetime, issued = 3600, len(ec2.keys)
    key = until(lambda: ec2.queries[-1]["key"] == f"key{issued}" and f"key{issued}")
    ec2.keys[key] = ec2.keys[key][0], 0
    dask.client.submit("a")
    until(dask.client.runs)
    throughout(1, lambda: not ebb.logged("cannot") and not ebb.logged("failed"))

    ec2.before = lambda query: (
        401,
        error(401, "AuthFailure")[1].replace("so it is", f"not secret-of-{key} or token-of-{key}"),
    )
    until(lambda: ebb.logged("AuthFailure"))
    assert f"-of-{key}" not in ebb.log() + ebb.run("status")


def test_check_tries_each_right_and_changes_nothing(ec2, check):
    assert "accepts 8 of the 8 ways" in check()
    allowed = set(re.findall(r'"ec2:([A-Z]\w+)"', (ROOT / "packaging/ec2-iam-policy.json").read_text()))
    used = {query["Action"] for query in ec2.queries}
    assert used == allowed - {"CreateTags", "CreateAction"}
    for action in used:
        ec2.before = lambda query: error(403, "UnauthorizedOperation") if query["Action"] == action else None
        assert "UnauthorizedOperation" in check(code=0 if action == "TerminateInstances" else 1)
    assert not ec2.launched


def test_mistakes_in_the_policy_are_named(ebb, check, folder):
    scaler = ebb.pool["scaler"]
    (folder / "boot.sh").write_text("#!/bin/sh\r\nhostname {name}\r\n")
    for mistake, message in [
        ({"markets": ["on-demand"]}, "did you mean 'on_demand'"),
        ({"user_data": "boot.sh"}, "take it from {names}"),
        ({"user_data": "missing.sh"}, "missing.sh"),
        ({"tags": {"ebb:pool": "x"}}, "not yours to set"),
        ({"instance_types": []}, "'cores' is required"),
        ({"region": "evil.example/"}, "region"),
    ]:
        ebb.pool["scaler"] = scaler | mistake
        assert message in check(code=2)
