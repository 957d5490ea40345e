"""Static files: the only things that a page loads, and the only ones that may be cached."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from fastapi import APIRouter, HTTPException, Response

from app.http.prefix import public_path

FOLDER = Path(__file__).with_name("static")
MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

router = APIRouter()


@dataclass(frozen=True)
class Asset:
    path: str
    content: bytes
    media_type: str

    @property
    def url(self) -> str:
        """The path with a content hash, so that no stale copy is used after an upgrade."""
        return f"{public_path(self.path)}?v={hashlib.sha256(self.content).hexdigest()[:12]}"


ASSETS = {
    file.name: Asset(f"/console/static/{file.name}", file.read_bytes(), MEDIA_TYPES[file.suffix])
    for file in FOLDER.iterdir()
    if file.suffix in MEDIA_TYPES
}


@router.get("/console/static/{name}")
async def get_asset(name: str) -> Response:
    if (asset := ASSETS.get(name)) is None:
        raise HTTPException(404)
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(asset.content, headers=headers, media_type=asset.media_type)
