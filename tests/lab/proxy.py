import ssl
import subprocess
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Proxy:
    """Stands before a real server. While `fault` is set and returns true, it has answered in the server's place."""

    def __init__(self, target, tls_folder=None):
        self.fault = None
        self.requests = []
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
                proxy.requests.append(f"{self.command} {self.path}")
                if proxy.fault and proxy.fault(self):
                    self.close_connection = True
                    return
                try:
                    reply = urllib.request.urlopen(target + self.path, body)
                except urllib.error.HTTPError as error:
                    reply = error
                self.reply(reply.status, reply.read())

            do_POST = do_GET

            def reply(self, status, body=b""):
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)
                return True

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{server.server_port}"
        if tls_folder:
            self.certificate, key = tls_folder / "proxy.crt", tls_folder / "proxy.key"
            command = (
                ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=proxy"]
            )
            command += ["-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", self.certificate]
            subprocess.run(command, check=True, capture_output=True)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, key)
            server.socket = context.wrap_socket(server.socket, server_side=True)
            self.url = f"https://localhost:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
