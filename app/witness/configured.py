"""Reads the witnesses and timestamp authorities from the settings. No error quotes a URL."""

from collections.abc import Iterator

from app.settings import Settings, is_http_url
from ledger.attest.attesters import Attester, TimestampClient, WitnessClient
from onrecord.errors import Code, RefusalError
from onrecord.proofs.cosignatures import WitnessKey
from onrecord.proofs.notes import NoteError


def read_attesters(settings: Settings) -> tuple[Attester, ...]:
    found: tuple[Attester, ...] = (*_witnesses(settings), *_authorities(settings))
    ids = [each.id for each in found]
    if repeated := [each for each in ids if ids.count(each) > 1]:
        raise _invalid(f"ONRECORD_WITNESSES or ONRECORD_TIMESTAMP_URLS names {repeated[0]} twice.")
    return found


def _witnesses(settings: Settings) -> Iterator[WitnessClient]:
    items = filter(None, map(str.split, settings.witnesses.replace("\n", ",").split(",")))
    for number, words in enumerate(items, 1):
        item = f"Item {number} of ONRECORD_WITNESSES"
        if len(words) != 2 or not is_http_url(words[1]):
            raise _invalid(f"{item} must be a witness's key, a space, and https://HOST/PATH.")
        try:
            key = WitnessKey.from_text(words[0])
        except NoteError as error:
            raise _invalid(f"{item}: {error.detail}") from None
        yield WitnessClient(key, words[1], settings.witness_seconds)


def _authorities(settings: Settings) -> Iterator[TimestampClient]:
    if not (urls := settings.timestamp_urls.replace(",", " ").split()):
        return
    from onrecord.proofs.timestamps import read_roots

    if (path := settings.timestamp_roots) is None:
        raise _invalid(
            "ONRECORD_TIMESTAMP_URLS needs ONRECORD_TIMESTAMP_ROOTS: a file with each "
            "authority's root certificate."
        )
    try:
        roots = tuple(read_roots(path.expanduser().read_bytes()))
    except (OSError, NoteError) as error:
        cause = error.detail if isinstance(error, NoteError) else f"{error.strerror}."
        raise _invalid(f"ONRECORD_TIMESTAMP_ROOTS is {path}: {cause}") from None
    for number, url in enumerate(urls, 1):
        if not is_http_url(url):
            raise _invalid(f"Item {number} of ONRECORD_TIMESTAMP_URLS is not https://HOST/PATH.")
        yield TimestampClient(roots, url, settings.timestamp_seconds)


def _invalid(detail: str) -> RefusalError:
    return RefusalError(Code.INVALID_SETTING, detail)
