"""Witnesses and a timestamp authority, on loopback."""

import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from app.cli.listening import address_of, bind
from app.witness.server import witness_server
from app.witness.witness import Witness
from onrecord.proofs.notes import VerifierKey

TSA_CONFIG = """\
[tsa]
default_tsa = own
[own]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4.1
digests = sha256
accuracy = secs:1
ess_cert_id_alg = sha256
"""


class OwnWitness:
    def __init__(self, file, logs, url):
        self.file, self.logs, self.url = file, logs, url
        self.witness = Witness.open_or_create(file, f"audit.example/{file.stem}")
        self.key = self.witness.key.to_text()
        self.setting = f"{self.key} {url}"

    def trust(self, key):
        self.logs.add(VerifierKey.from_text(key))


@contextmanager
def own_witness(file, log_key):
    with bind("127.0.0.1", 0) as listener:
        listener.listen()
        peer = OwnWitness(file, set(), address_of(listener, "127.0.0.1"))
        peer.trust(log_key)
        server = witness_server(peer.witness, peer.logs)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield peer
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def answering(answer):
    """A server that answers each POST with `answer(body)`. Yields its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = answer(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Authority:
    """`openssl ts`, under a root of its own."""

    def __init__(self, folder, name="Example Time"):
        if not shutil.which("openssl"):
            pytest.skip("openssl is not installed")
        self.folder, self.root = folder, folder / "root.pem"
        (folder / "tsa.cnf").write_text(TSA_CONFIG)
        (folder / "serial").write_text("01\n")
        new = "req -x509 -config tsa.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        is_root = "-addext basicConstraints=critical,CA:true"
        self.openssl(f"{new} -keyout root.key -out root.pem {is_root} -subj", f"/CN={name} Root")
        self.openssl(
            f"{new} -keyout tsa.key -out tsa.pem -CA root.pem -CAkey root.key"
            " -addext extendedKeyUsage=critical,timeStamping -subj",
            f"/CN={name}",
        )

    def openssl(self, words, *more, data=None):
        command = ["openssl", *words.split(), *more]
        done = subprocess.run(command, cwd=self.folder, input=data, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def reply(self, query):
        return self.openssl("ts -reply -config tsa.cnf -queryfile /dev/stdin", data=query)
