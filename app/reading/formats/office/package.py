"""Opens the container of DOCX and XLSX files: a ZIP package of XML parts (ECMA-376 part 2).

Names are matched without their namespace, which differs between transitional and strict files.
"""

import posixpath
from collections.abc import Iterator
from typing import IO
from urllib.parse import unquote
from zipfile import ZipFile

from lxml import etree

from app.reading.limits import MAX_UNPACKED_BYTES, require_within
from onrecord.errors import Code, RefusalError

Element = etree._Element


class Package:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._parts = {i.filename.replace("\\", "/").lower(): i for i in archive.infolist()}
        self._num_unpacked = 0

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._parts

    def xml(self, name: str) -> Element:
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        with self._open(name) as stream:
            return etree.parse(stream, parser).getroot()

    def stream(self, name: str, *wanted: str) -> Iterator[Element]:
        """Yields the elements with some tags, without holding a large part in memory."""
        tags = [f"{{*}}{one}" for one in wanted]
        with self._open(name) as stream:
            for _, element in etree.iterparse(stream, tag=tags, resolve_entities=False):
                yield element
                element.clear()

    def related(self, name: str, kind: str) -> dict[str, str]:
        """The targets of a part's relationships of one type, by relationship id."""
        folder, file = posixpath.split(name)
        listing = posixpath.join(folder, "_rels", f"{file}.rels")
        return {
            link.get("Id", ""): _resolve(folder, link.get("Target", ""))
            for link in (self.xml(listing) if listing in self else ())
            if link.get("Type", "").endswith(f"/{kind}") and link.get("TargetMode") != "External"
        }

    def _open(self, name: str) -> IO[bytes]:
        part = self._parts[name.lower()]
        if part.flag_bits & 1:
            raise RefusalError(Code.ENCRYPTED, "the ZIP file needs a password. Unpack it first.")
        # `zipfile` stops at the size that a part declares, so a false size cannot evade the limit.
        self._num_unpacked += part.file_size
        require_within(self._num_unpacked, MAX_UNPACKED_BYTES, "bytes once unpacked")
        return self._archive.open(part)


def tag(element: Element) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def attribute(element: Element | None, name: str, default: str = "") -> str:
    pairs = element.items() if element is not None else ()
    return next((str(v) for key, v in pairs if str(key).rpartition("}")[2] == name), default)


def child(element: Element, *names: str) -> Element | None:
    return element.find("/".join(f"{{*}}{name}" for name in names))


def _resolve(folder: str, target: str) -> str:
    return posixpath.normpath(posixpath.join(folder, unquote(target))).lstrip("/")
