import http.client
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        proxy = self.server.proxy
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
        proxy.requests.append(f"{self.command} {self.path}")
        if proxy.fault and proxy.fault(self):
            self.close_connection = True
            return
        reply = self.forward()
        if not reply.chunked:
            self.reply(reply.status, reply.read())
            return
        self.send_response(reply.status)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        streams = proxy.streams
        while data := reply.read1():
            if proxy.streams is not streams:
                data = proxy.last_words
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if proxy.streams is not streams:
                break
        self.wfile.write(b"0\r\n\r\n")

    do_POST = do_PATCH = do_DELETE = do_GET

    def forward(self):
        proxy = self.server.proxy
        if proxy.target.scheme == "https":
            connection = http.client.HTTPSConnection(proxy.target.netloc, context=proxy.trust)
        else:
            connection = http.client.HTTPConnection(proxy.target.netloc)
        headers = {
            name: self.headers[name] for name in ("Authorization", "Content-Type") if name in self.headers
        }
        connection.request(self.command, self.path, self.body, headers)
        return connection.getresponse()

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
        return True

    def log_message(self, *_):
        pass


class Proxy:
    """Stands before a real server. When `fault` returns true, it has answered in the server's place."""

    def __init__(self, target, tls_folder=None, authority=None):
        self.target = urlsplit(target)
        self.trust = authority and ssl.create_default_context(cafile=authority)
        self.fault = None
        self.requests = []
        self.end_streams(b"")
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.proxy = self
        server.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{server.server_port}"
        if tls_folder:
            self.certificate, key = tls_folder / "proxy.crt", tls_folder / "proxy.key"
            command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=proxy"]
            command += ["-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", self.certificate]
            subprocess.run(command, check=True, capture_output=True)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, key)
            server.socket = context.wrap_socket(server.socket, server_side=True)
            self.url = f"https://localhost:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def end_streams(self, last_words):
        """Each reply that is streaming sends these in place of its next data, and ends."""
        self.streams, self.last_words = object(), last_words
