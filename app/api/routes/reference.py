"""The Swagger UI page. Its files come from an installed package, so it works offline."""

from importlib.resources import files

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, HTMLResponse

# Its addresses are relative, so that it works under a path prefix.
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>API · onrecord</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="docs/swagger-ui.css">
<main id="api"></main>
<script src="docs/swagger-ui-bundle.js"></script>
<script src="docs/start.js"></script>
</html>
"""
# Without `validatorUrl: null`, Swagger UI may send the description to an online validator.
START = 'SwaggerUIBundle({url: "openapi.json", dom_id: "#api", validatorUrl: null});\n'
POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
PATHS = ("/docs", "/docs/start.js", "/docs/swagger-ui.css", "/docs/swagger-ui-bundle.js")

router = APIRouter(prefix="/docs", include_in_schema=False)


@router.get("")
async def reference_page() -> Response:
    return HTMLResponse(PAGE, headers={"Content-Security-Policy": POLICY})


@router.get("/start.js")
async def reference_script() -> Response:
    return Response(START, media_type="text/javascript")


@router.get("/swagger-ui.css")
@router.get("/swagger-ui-bundle.js")
async def swagger_file(request: Request) -> Response:
    name = request.scope["route"].path.rpartition("/")[2]
    return FileResponse(str(files("fastapi_offline") / "static" / name))
