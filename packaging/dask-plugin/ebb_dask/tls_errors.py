"""Keeps one broken TLS connection from closing others. Workers get this text as a preload.

Some releases of Python, such as 3.12.15, leave a system error in OpenSSL's queue for the thread. The next read of any
connection then fails with it, and Dask loses that worker with its results.
"""

import contextlib
import ssl
from typing import Any

from tornado.iostream import SSLIOStream

context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


# Dask loads a preload more than once, which would make a global refer to this very function.
def close_and_forget_errors(self: SSLIOStream, close_fd: Any = SSLIOStream.close_fd) -> None:
    # Python empties the queue when this fails.
    with contextlib.suppress(ssl.SSLError):
        context.set_ciphers("none")
    close_fd(self)


SSLIOStream.close_fd = close_and_forget_errors  # type: ignore[assignment, method-assign]
