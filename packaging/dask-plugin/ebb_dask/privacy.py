"""Keeps other users out of a cluster, with nothing to set up."""

from __future__ import annotations

import datetime
import os
import socket
import sys
from pathlib import Path

import dask.config
from distributed import Security
from tornado.httpserver import HTTPServer
from tornado.iostream import IOStream


def make_credentials() -> tuple[Security, dict[str, str]]:
    """A key that only this cluster has, and the variables that hand it to a worker. It is in no file."""
    # Only Cluster needs this package, and a scheduler with the plugin alone may lack it.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    from ebb_dask import tls_errors

    secret = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "ebb")])
    now = datetime.datetime.now(datetime.timezone.utc)
    day = datetime.timedelta(days=1)
    signed = x509.CertificateBuilder(
        name, name, secret.public_key(), x509.random_serial_number(), now - day, now + 3650 * day
    ).sign(secret, hashes.SHA256())
    pem = serialization.Encoding.PEM
    certificate = signed.public_bytes(pem).decode()
    key = secret.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()

    roles = {
        f"tls_{role}_{part}": text
        for role in ("client", "scheduler", "worker")
        for part, text in (("cert", certificate), ("key", key))
    }
    variables = {
        "COMM__REQUIRE_ENCRYPTION": "True",
        "COMM__TLS__CA_FILE": certificate,
        "WORKER__HTTP__ROUTES": "[]",
    }
    # A task that submits tasks is a client too.
    for role in ("WORKER", "CLIENT"):
        variables |= {f"COMM__TLS__{role}__CERT": certificate, f"COMM__TLS__{role}__KEY": key}
    for role in ("worker", "nanny"):
        preloads = [*dask.config.get(f"distributed.{role}.preload"), Path(tls_errors.__file__).read_text()]
        variables[f"{role.upper()}__PRELOAD"] = repr(preloads)
    security = Security(require_encryption=True, tls_ca_file=certificate, **roles)
    return security, {f"DASK_DISTRIBUTED__{name}": value for name, value in variables.items()}


def is_own_connection(server_port: int, client: tuple[str, int]) -> bool:
    """Whether the kernel says that a socket of this user's is at the other end."""
    host = int.from_bytes(socket.inet_aton(client[0]), sys.byteorder)
    for line in Path("/proc/net/tcp").read_text().splitlines():
        fields = line.split()
        # A socket that has been closed has no inode, and shows as root's.
        if (
            fields[1] == f"{host:08X}:{client[1]:04X}"
            and fields[2].endswith(f":{server_port:04X}")
            and fields[9] != "0"
        ):
            return int(fields[7]) == os.geteuid()
    return False


def admit_only_this_user(server: HTTPServer) -> None:
    """Their Jupyter's proxy and their ssh tunnel are theirs, so the dashboard needs no password."""
    serve = server.handle_stream

    def serve_if_own(stream: IOStream, address: tuple[str, int]) -> None:
        if is_own_connection(stream.socket.getsockname()[1], address):
            serve(stream, address)
        else:
            stream.close()

    server.handle_stream = serve_if_own  # type: ignore[method-assign]
