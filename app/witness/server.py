"""Serves a witness over HTTP."""

import asyncio
from collections.abc import Collection
from http import HTTPStatus

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from app.witness.witness import Witness
from onrecord.proofs.notes import VerifierKey

# Room for the longest proof, and a checkpoint with as many signatures as a note may have.
MAX_REQUEST_BYTES = 2**15


def witness_server(witness: Witness, logs: Collection[VerifierKey]) -> uvicorn.Server:
    async def add_checkpoint(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_REQUEST_BYTES:
                return Response("The request is too long.\n", HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        status, text = await asyncio.to_thread(witness.add_checkpoint, body, logs)
        is_size = status == HTTPStatus.CONFLICT
        media_type = "text/x.tlog.size" if is_size else "text/plain; charset=utf-8"
        return Response(text, status, {"Content-Type": media_type})

    app = Starlette(routes=[Route("/add-checkpoint", add_checkpoint, methods=["POST"])])
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        access_log=False,
        server_header=False,
        log_config=None,
        log_level="warning",
        timeout_graceful_shutdown=1,
    )
    return uvicorn.Server(config)
