"""Checks recorded exchanges with the AWS CLI's own signer and API model. It prints what is wrong.

usage: aws_audit.py <JSON, under the Python that has the CLI
"""

import json
import re
import sys
from urllib.parse import parse_qsl
from xml.etree import ElementTree

import awscli  # noqa: F401  It makes its own botocore importable.
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.session import Session

SESSION = Session()


def expected_signature(exchange):
    headers = exchange["headers"]
    key, region, service = re.search(r"Credential=(.*?)/.*?/(.*?)/(.*?)/", headers["authorization"]).groups()
    signed = {name: value for name, value in headers.items() if name.startswith(("content-type", "x-amz-"))}
    request = AWSRequest(
        "POST", f"http://{headers['host']}{exchange['path']}", signed, exchange["body"].encode()
    )
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(
        Credentials(key, exchange["secret"], headers.get("x-amz-security-token")), service, region
    )
    return signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)


def query_name(name, member):
    name = member.serialization.get("queryName") or member.serialization.get("name", name)
    return name[0].upper() + name[1:]


def fits(shape, path, value):
    if shape.type_name == "list":
        return bool(path) and path[0].isdigit() and fits(shape.member, path[1:], value)
    if shape.type_name == "structure":
        members = {query_name(*entry): entry[1] for entry in shape.members.items()}
        return bool(path) and path[0] in members and fits(members[path[0]], path[1:], value)
    choices = getattr(shape, "enum", None) or (shape.type_name == "boolean" and ["true", "false"])
    return not path and (not choices or value in choices)


def unknown_elements(shape, element):
    for child in element:
        name = child.tag.rpartition("}")[2]
        if shape.type_name == "list":
            members = {shape.member.serialization.get("name"): shape.member}
        else:
            members = {member.serialization.get("name", key): member for key, member in shape.members.items()}
        if name in members:
            yield from unknown_elements(members[name], child)
        elif name != "requestId":
            yield name


def faults(exchange):
    query = dict(parse_qsl(exchange["body"], keep_blank_values=True))
    action, version = query.pop("Action"), query.pop("Version")
    signature = exchange["headers"].get("authorization", "").rpartition("Signature=")[2]
    if action != "AssumeRoleWithWebIdentity" and signature != expected_signature(exchange):
        yield f"{action}: another signature"
    model = SESSION.get_service_model("sts" if action.startswith("Assume") else "ec2")
    operation = model.operation_model(action)
    shape = operation.input_shape
    if version != model.api_version:
        yield f"{action}: another version"
    yield from (
        f"{action}: {key}={value}" for key, value in query.items() if not fits(shape, key.split("."), value)
    )
    given = {key.split(".")[0] for key in query}
    yield from (
        f"{action} lacks {name}"
        for name in shape.required_members
        if query_name(name, shape.members[name]) not in given
    )
    if exchange["reply"] and model.service_name == "ec2":
        reply = ElementTree.fromstring(exchange["reply"])
        yield from (
            f"{action}'s reply has {name}" for name in unknown_elements(operation.output_shape, reply)
        )


print(*{fault for exchange in json.load(sys.stdin) for fault in faults(exchange)}, sep="\n", end="")
