"""Servers for the openai engine: a real llama-server and Ollama, and a scripted one for faults."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from inference.model.files import find_model
from ops.benchmark.gguf_file import write_gguf
from tests.inference.tiny import (
    tiny_config,
    tiny_model,
    tiny_tensors,
    tiny_tokenizer,
    write_weights,
)

KEY = "sk-Test/key+0123456789"
ALONE = ("--parallel", "1", "--no-cache-prompt")
"""Under these, nothing but its request reaches an answer."""


@contextmanager
def llama_server(folder, *arguments):
    """Gives the URL of a server that runs a tiny model and wants KEY."""
    if not (program := shutil.which("llama-server")):
        pytest.skip("llama-server is not on PATH; conda-forge's llama.cpp has it")
    gguf, port = tiny_gguf(folder), free_port()
    command = [program, "--model", gguf, "--host", "127.0.0.1", "--port", str(port), *arguments]
    command += ["--api-key", KEY, "--threads", "1", "--ctx-size", "8192"]
    with running(command, folder, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def ollama(folder, context_length):
    """Gives the URL of an Ollama whose only model is a tiny one."""
    if not (program := shutil.which("ollama")):
        pytest.skip("ollama is not on PATH; conda-forge has it")
    host = f"127.0.0.1:{free_port()}"
    (folder / "Modelfile").write_text(f"FROM {tiny_gguf(folder)}\nPARAMETER num_thread 1\n")
    env = os.environ | {
        "HOME": str(folder),
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_HOST": host,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": str(context_length),
    }
    with running([program, "serve"], folder, f"http://{host}", env):
        create = [program, "create", "tiny"]
        subprocess.run(create, cwd=folder, env=env, check=True, capture_output=True)
        yield f"http://{host}/v1"


def tiny_gguf(folder):
    # llama-server fails on an answer that is not UTF-8, so this model prefers ASCII.
    tensors = tiny_tensors(tiny_config())
    for text, token in tiny_tokenizer()["model"]["vocab"].items():
        if not text.replace("Ġ", " ").isascii():
            tensors["lm_head.weight"][token] = 0
    write_weights(tiny_model(folder), tensors, "BF16")
    return write_gguf(find_model(str(folder), None, lambda _: None), "F16", folder / "tiny.gguf")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]


@contextmanager
def running(command, folder, health_url, env=None):
    log = folder / "server.log"
    with (
        log.open("w") as out,
        subprocess.Popen(command, stdout=out, stderr=out, env=env, process_group=0) as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while not is_ready(health_url):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline
                time.sleep(0.05)
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # Ollama runs a model in a child.


def is_ready(url):
    with suppress(httpx2.HTTPError):
        return httpx2.get(url).status_code == 200


def completion(tokens, *, finish_reason="stop", **more):
    """From text, or from tokens: each {token: logprob} with the chosen one first."""
    choice = {"message": {"role": "assistant", "content": tokens}, "finish_reason": finish_reason}
    if not isinstance(tokens, str):
        steps = [[{"token": t, "logprob": p} for t, p in step.items()] for step in tokens]
        choice["message"]["content"] = "".join(step[0]["token"] for step in steps)
        choice["logprobs"] = {"content": [step[0] | {"top_logprobs": step} for step in steps]}
    return {"model": "m-2026", "system_fingerprint": "fp_1", "choices": [choice], **more}


class Scripted(ThreadingHTTPServer):
    """Gives its `replies` in turn, and after them what `usual` makes of each request.

    A reply is a body, or (status, body, headers), or "hang" or "drop".
    """

    def __init__(self, owner="someone", usual=lambda _: completion("Hello")):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models = {"data": [{"id": "m", "owned_by": owner}]}
        self.usual, self.replies, self.bodies, self.headers = usual, [], [], []
        self.done = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(self.server.models)

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"])).decode()
        server.bodies.append(body)
        server.headers.append(self.headers)
        reply = server.replies.pop(0) if server.replies else server.usual(json.loads(body))
        if reply == "hang":
            server.done.wait()
        elif reply != "drop":
            self._send(reply)

    def _send(self, reply):
        status, body, *headers = reply if isinstance(reply, tuple) else (200, reply)
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **dict(*headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
