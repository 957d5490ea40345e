"""Verifies an onrecord bundle or pack by docs/format.md, with `cryptography` and no other import.

python verifier.py FILE --key VKEY [--checkpoint FILE [--proof FILE]]... [--witness VKEY]...
"""

import argparse
import hashlib
import json
import math
import re
import sys
import zlib
from base64 import b64decode
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from decimal import MAX_PREC, Decimal, localcontext
from fractions import Fraction
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

NOT_CHECKED = """Not checked: the HTML pages, beyond the signature on them; RFC 3161 timestamps;
whether events' times agree with their cosignatures'; whether the model answers the same again."""
ROUTINE = re.compile(
    "Document(Received|Read|Found)|MembersFound|PagesSplit|Kind(Requested|Answered|Decided)|"
    "Extraction(Requested|Interrupted|Concluded|Failed)|(Model|Head|SecondModel)Answered|"
    "ConclusionApproved|DecisionRecorded|Engine(Registered|Probed)|Head(Fitted|Retired)|"
    "ThresholdsCalibrated|ReadsSealed"
)
DETAILS = ("extractor", "name", "version", "fields", "code", "num_left_out", "principal_id", "role")
NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]")

Json = dict[str, Any]
Tree = tuple[int, bytes]  # A size and a root hash.


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


def sha256(*pieces: bytes) -> bytes:
    return hashlib.sha256(b"".join(pieces)).digest()


def is_signed(note: str, key: str, algorithm: int = 1) -> bool:
    """C2SP signed-note, and for algorithm 4 tlog-cosignature. A bad signature by the key raises."""
    name, _, encoded = key.split("+", 2)
    public, (text, _, lines) = b64decode(encoded), note.rpartition("\n\n")
    require(public[0] == algorithm, f"{name} is the wrong kind of key")
    key_id = sha256(name.encode(), b"\n", public)[:4]
    found = [b64decode(x.split()[2]) for x in lines.splitlines() if x.startswith(f"— {name} ")]
    signatures = [each[4:] for each in found if each[:4] == key_id]
    for each in signatures:
        header = f"cosignature/v1\ntime {int.from_bytes(each[:8])}\n" if algorithm == 4 else ""
        message = f"{header}{text}\n".encode()
        Ed25519PublicKey.from_public_bytes(public[1:]).verify(each[8 * bool(header) :], message)
    return bool(signatures)


def follow_handovers(key: str, rotations: Iterable[Json]) -> dict[str, float]:
    """The log's keys, oldest first, each with the largest size that it may sign."""
    keys: dict[str, float] = {}
    for data in rotations:
        old, new, note = data["old_key"], data["new_key"], data["handover"]
        if old.split("+")[0] == key.split("+")[0]:
            *lines, size = note.split("\n")[:4]
            require(lines == ["onrecord key handover v1", old, new], "a handover names other keys")
            require(is_signed(note, old) and is_signed(note, new), "a handover is not signed")
            require([old, *keys][-1] == old and new not in keys, "the handovers form no chain")
            keys |= {old: int(size), new: math.inf}
    require(not keys or key in keys, "your key is in none of the log's handovers")
    return keys or {key: math.inf}


def read_checkpoint(note: str) -> Tree:
    _, size, root = note.split("\n")[:3]
    return int(size), b64decode(root)


def climb(index: int, last: int, node: bytes, path: list[bytes]) -> tuple[bytes, bytes]:
    """RFC 9162, 2.1.3.2 and 2.1.4.2: the root of the tree that ends at the node, and the root."""
    old = new = node
    for sibling in path:
        require(last and len(sibling) == 32, "a proof is malformed")
        if index % 2 or index == last:
            old, new = sha256(b"\1", sibling, old), sha256(b"\1", sibling, new)
            while index and index % 2 == 0:
                index, last = index // 2, last // 2
        else:
            new = sha256(b"\1", new, sibling)
        index, last = index // 2, last // 2
    require(last == 0, "a proof is too short")
    return old, new


def is_consistent(old: Tree, new: Tree, proof: list[str]) -> bool:
    if not 0 < old[0] < new[0]:
        return old == new
    path, index, last = list(map(b64decode, proof)), old[0] - 1, new[0] - 1
    first = old[1] if old[0].bit_count() == 1 else path.pop(0)
    while index % 2:
        index, last = index // 2, last // 2
    return climb(index, last, first, path) == (old[1], new[1])


def join(frontier: list[bytes]) -> bytes:
    """The root of a tree, from those of its perfect subtrees."""
    if len(frontier) < 2:
        return frontier[0] if frontier else sha256()
    return sha256(b"\1", frontier[0], join(frontier[1:]))


def references(value: Any) -> Iterator[Json]:
    if isinstance(value, dict) and value.keys() == {"commitment", "owner"}:
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from references(each)


def require_parts(events: list[Json], names: set[str]) -> None:
    if all(each["type"] != "DocumentErased" for each in events):
        for ref in references([each["data"] for each in events]):
            is_own = ref["owner"] == events[0]["subject"]
            require(not is_own or f"parts/{ref['commitment']}" in names, "a part is missing")


def conclude(events: list[Json]) -> tuple[Json, dict[str, Json]]:
    """Folds a document's events into its own state, and its conclusion by each extractor."""
    require([x["type"] for x in events[:2]] == ["DocumentReceived", "DocumentRead"], "bad document")
    states = {"DocumentWithdrawn": "withdrawn", "DocumentErased": "erased"}
    own: Json = {"state": None, "parent_id": None, "children": None, "runs": [], "aside": set()}
    asked: dict[str, Json] = {}
    conclusions: dict[str, Json] = defaultdict(lambda: {"rank": -1, "from": None, "findings": None})
    for event in events:
        kind, data = event["type"], event["data"]
        if kind in (*states, "DocumentReinstated"):
            own["state"] = states.get(kind)
        elif kind in ("DocumentFound", "PagesSplit"):
            own |= {key: data[key] for key in ("parent_id", "runs") if key in data}
        elif kind == "MembersFound":
            own["children"] = (own["children"] or []) + data["children"]
        elif kind == "KindDecided":
            own["aside"] = conclusions.keys() - {data["extractor"]}
        elif kind == "ExtractionRequested":
            extraction = asked[event["stream"]] = data | {"at": event["position"], "findings": None}
            now = conclusions[data["extractor"]]
            if not data["candidate"]:
                own["aside"].discard(data["extractor"])
                now |= {} if now["findings"] else {"from": extraction}
        elif kind in ("ExtractionConcluded", "ExtractionReparsed", "ExtractionPromoted"):
            extraction = asked[event["stream"]]
            now, is_first = conclusions[extraction["extractor"]], not extraction["findings"]
            extraction["findings"] = data.get("findings") or extraction["findings"]
            if kind == "ExtractionPromoted":
                now["rank"] = event["position"]
            elif is_first and not extraction["candidate"] and extraction["at"] > now["rank"]:
                now["rank"] = extraction["at"]
            elif not (now["from"] is extraction and data.get("changed")):
                continue
            now |= {"from": extraction, "findings": data["merged"] or extraction["findings"]}
        elif kind == "ExtractionFailed":
            asked[event["stream"]]["failed"] = True
        elif "findings" in data:
            conclusions[data["extractor"]]["findings"] = data["findings"]
    is_parent = own["children"] is not None or own["runs"]
    own["outcome"] = own["state"] or ("unpacked" if is_parent else "unclassified")
    for now in conclusions.values():
        status = "failed" if "failed" in (now["from"] or ()) else "pending"
        if now["findings"]:
            status = "needs_review" if now["findings"]["flags"] else "accepted"
        now["outcome"] = own["state"] or status
    names = () if is_parent else sorted(conclusions.keys() - own["aside"])
    return own, {name: conclusions[name] for name in names if conclusions[name]["from"]}


def leaves(fields: Json, prefix: str = "") -> Iterator[list[Any]]:
    for name, field in fields.items():
        if isinstance(value := field["value"], list) and value:
            for n, item in enumerate(value):
                cells = {f".{n}": item} if isinstance(item.get("status"), str) else None
                yield from leaves(cells or {f".{n}.{k}": v for k, v in item.items()}, prefix + name)
        else:
            by = "person" if field["source"] == "person" else field.get("decided_by")
            yield [
                prefix + name,
                field["status"],
                None if value == [] else value,
                field["currency"],
                by,
            ]


class Table:
    """Takes the hash of a CSV file, row by row."""

    def __init__(self, columns: str, rows: Iterable[Iterable[Any]] = ()) -> None:
        self.hash = hashlib.sha256("\ufeff".encode())
        for row in (columns.split(), *rows):
            self.add(*row)

    def add(self, *row: Any) -> None:
        cells = ["" if x is None else x if isinstance(x, str) else json.dumps(x) for x in row]
        cells = [f"'{x}" if FORMULA.match(x) and not NUMBER.fullmatch(x) else x for x in cells]
        self.hash.update(
            (",".join('"' + x.replace('"', '""') + '"' for x in cells) + "\r\n").encode()
        )


def draw(terms: Json, frame: list[str], units: dict[str, list[tuple[str, Fraction]]]) -> list[str]:
    seed, size, drawn = f"{terms['seed']}\n".encode(), terms["sample"], []
    if terms["by_amount"] is None:
        return sorted(frame, key=lambda id_: sha256(seed, id_.encode()))[:size]
    for currency, amounts in sorted(units.items()):
        total, before = sum(amount for _, amount in amounts), Fraction()
        start = Fraction(int.from_bytes(sha256(seed, currency.encode())), 2**256)
        points = [(start + n) * total / size for n in reversed(range(size))]
        for id_, amount in amounts:
            before += amount
            while points and points[-1] < before:
                drawn.append(id_)
                points.pop()
    return list(dict.fromkeys(drawn))


class Pack:
    """Reads the run of events in period.jsonl, and derives the tables from it."""

    def __init__(self, archive: ZipFile, statement: Json, sizes: set[int]) -> None:
        self.archive, self.terms, first = archive, statement["terms"], statement["first_position"]
        frontier = list(map(b64decode, statement["frontier"]))
        require(list(map(len, frontier)) == [32] * first.bit_count(), "the frontier is malformed")
        self.size, self.start, self.stop, self.roots = first, first, first, {first: join(frontier)}
        self.documents: dict[str, list[bytes]] = {}
        self.exceptions: list[Json] = []
        previous, time = None if first else "0" * 64, ""
        for line in archive.open("period.jsonl"):
            event, node = json.loads(line), sha256(b"\0", line.removesuffix(b"\n"))
            kind, data, subject, at = event["type"], event["data"], event["subject"], self.size
            require(event["position"] == at, f"event {at} is missing")
            require(previous in (None, event["previous"]), f"event {at} breaks the chain")
            require(event["time"] >= time or kind == "ClockReset", f"event {at} goes back in time")
            require(data.get("document_id", subject) == subject, f"event {at} is misfiled")
            previous, time, self.size = node.hex(), event["time"], at + 1
            require(not 0 < first == at or time < self.terms["since"], "it starts too late")
            for _ in range((self.size & -self.size).bit_length() - 1):
                node = sha256(b"\1", frontier.pop(), node)
            frontier.append(node)
            self.roots |= {self.size: join(frontier)} if self.size in sizes else {}
            self.start = self.size if time < self.terms["since"] else self.start
            self.stop = self.size if time <= (self.terms["until"] or time) else self.stop
            if kind == "DocumentReceived" or subject in self.documents:
                self.documents.setdefault(subject, []).append(zlib.compress(line, 1))
            is_special = data.get("decided_by") == "person" or data.get("num_left_out")
            self.exceptions += [event] if is_special or not ROUTINE.fullmatch(kind) else []
        require(self.size > first or not first, "it has no events")

    def includes(self, event: Json) -> bool:
        since, until = self.terms["since"], self.terms["until"] or "9999"
        is_stamped = any(since <= event.get(key, "") <= until for key in ("time", "clock"))
        return is_stamped or self.start <= event["position"] < self.stop

    def events_of(self, document_id: str) -> list[Json]:
        return [json.loads(zlib.decompress(each)) for each in self.documents[document_id]]

    def derive(self, catalog: list[Json]) -> dict[str, Table]:
        population = Table(
            "document_id position received actor parent_id extractor version outcome"
        )
        schedule = Table("document_id extractor outcome field status value currency decided_by")
        findings = iter(self.archive.open("findings.jsonl") if self.terms["schedule"] else ())
        money, members, frame, counts = self.money_fields(catalog), set(), [], Counter[Any]()
        sums: dict[Any, list[Any]] = defaultdict(lambda: [0, Decimal(), Decimal()])
        units = defaultdict(list)
        for id_ in self.documents:
            if not self.includes(first := (events := self.events_of(id_))[0]):
                continue
            own, conclusions = conclude(events)
            members.add(id_)
            frame += [] if own["children"] or own["runs"] else [id_]
            for name, now in (conclusions or {"": own}).items():
                outcome, version = now["outcome"], now.get("from", {}).get("extractor_version")
                arrival = first["position"], first["time"], first["actor"], own["parent_id"]
                population.add(id_, *arrival, name, version, outcome)
                counts[name, outcome] += 1
                if not (self.terms["schedule"] and now.get("findings") and outcome != "erased"):
                    continue
                part = b64decode(json.loads(next(findings, b'""')))
                require(sha256(part).hex() == now["findings"]["part"]["commitment"], "bad values")
                for entry in leaves(json.loads(zlib.decompress(part[32:]))["fields"]):
                    schedule.add(id_, name, outcome, *entry)
                    field, value, currency = entry[0], str(entry[2]), entry[3] or ""
                    is_money = outcome != "withdrawn" and field in money[name, version]
                    if is_money and NUMBER.fullmatch(value):
                        doubtful = Decimal(value if outcome == "needs_review" else 0)
                        n, total, of_which = sums[key := (name, field, currency)]
                        sums[key] = [n + 1, total + Decimal(value), of_which + doubtful]
                        if field == self.terms["by_amount"]:
                            units[currency].append((id_, abs(Fraction(value))))
        require(next(findings, None) is None, "there are values of no document")
        sample = draw(self.terms, frame, units)
        for id_ in sample:
            require_parts(self.events_of(id_), set(self.archive.namelist()))
        exceptions = Table("position time type document_id actor detail in_period")
        for x in (x for x in self.exceptions if self.includes(x) or x["subject"] in members):
            given = ((k, v) for k in DETAILS if isinstance(v := x["data"].get(k), str | int | list))
            detail = "; ".join(f"{k}={','.join(v) if isinstance(v, list) else v}" for k, v in given)
            what = x["type"], x["data"].get("document_id"), x["actor"], detail
            exceptions.add(x["position"], x["time"], *what, self.includes(x))
        counted = [(*key, n) for key, n in sorted(counts.items())]
        totals = [(*key, n, f"{a:f}", f"{b:f}") for key, (n, a, b) in sorted(sums.items())]
        tables = {"population.csv": population, "exceptions.csv": exceptions}
        tables["counts.csv"] = Table("extractor outcome count", counted)
        tables["sample.csv"] = Table("number document_id", enumerate(sample, 1))
        if self.terms["schedule"]:
            tables["schedule.csv"] = schedule
            tables["totals.csv"] = Table(
                "extractor field currency documents total needs_review", totals
            )
        return tables

    def money_fields(self, catalog: list[Json]) -> dict[tuple[str, int], set[str]]:
        found, names = {}, self.archive.namelist()
        for data in (x["data"] for x in catalog if x["type"] == "ExtractorRegistered"):
            if (name := f"parts/{data['definition']['commitment']}") in names:
                definition = json.loads(zlib.decompress(self.archive.read(name)[32:]))
                specs = definition["fields"] + definition.get("computed", [])
                found[data["name"], data["version"]] = {
                    x["name"] for x in specs if x["type"] == "money"
                }
        return found


def verify(
    archive: ZipFile,
    key: str,
    kept: list[str],
    proofs: list[Json],
    witnesses: set[str],
    quorum: int,
) -> Json:
    """Returns the statement, or raises."""
    note = archive.read("statement.txt").decode()
    header, statement = note.split("\n")[0], json.loads(note.split("\n")[1])
    require(header in ("onrecord bundle v1", "onrecord pack v1"), "it is of an unknown format")
    files, names = statement["files"], [x for x in archive.namelist() if not x.endswith("/")]
    require(sorted(names) == sorted([*files, "statement.txt"]), "a file was added or removed")
    for name, digest in files.items():
        require(
            hashlib.file_digest(archive.open(name), "sha256").hexdigest() == digest,
            name + " was changed",
        )  # type: ignore[arg-type]
        require(
            not name.startswith("parts/") or name[6:] == digest, f"{name} is not its commitment's"
        )

    signed, lines = (
        archive.read("checkpoint.txt").decode(),
        archive.read("events.jsonl").splitlines(),
    )
    size, root = tree = read_checkpoint(signed)
    events, previous, roots = list(map(json.loads, lines)), -1, {0: sha256(), size: root}
    for line, event, proof in zip(
        lines, events, json.loads(archive.read("proofs.json")), strict=True
    ):
        at, path = event["position"], list(map(b64decode, proof["path"]))
        require(
            previous < at < statement.get("first_position", size), f"event {at} is out of order"
        )
        require(
            climb(at, size - 1, sha256(b"\0", line), path)[1] == root,
            f"event {at} is not in the log",
        )
        previous = at

    if header == "onrecord pack v1":
        pack, last = (
            Pack(archive, statement, {size, *(read_checkpoint(x)[0] for x in kept)}),
            size - 1,
        )
        require(
            pack.size == size and pack.roots[size] == root, "its events are not its checkpoint's"
        )
        events, roots = events + pack.exceptions, roots | pack.roots
        tables = {name: table.hash.hexdigest() for name, table in pack.derive(events).items()}
        for name in tables.keys() | {x for x in files if x.endswith(".csv")}:
            require(files.get(name) == tables.get(name), f"{name} is not what the events give")
    else:
        own = [each for each in events if each["subject"] == statement["document_id"]]
        heads, last = statement["stream_heads"].items(), own[-1]["position"]
        expected = {(stream, n) for stream, head in heads for n in range(head + 1)}
        require(
            {(x["stream"], x["stream_version"]) for x in own} == expected, "events are left out"
        )
        conclude(own)
        require_parts(own, set(names))
        proofs = proofs + (
            json.loads(archive.read("consistency.json")) if "consistency.json" in files else []
        )

    keys = follow_handovers(key, (x["data"] for x in events if x["type"] == "SigningKeyRotated"))
    require(
        [*keys][-1] == statement["key"] and is_signed(note, statement["key"]),
        "another key signed it",
    )
    origin = key.split("+")[0] + "\n"
    require(
        signed.startswith(origin) and size == statement["tree_size"], "its checkpoint is another's"
    )
    for each in (signed, *kept):
        theirs = read_checkpoint(each)
        if each.startswith(origin) and theirs[0] <= size:
            require(
                any(is_signed(each, k) for k in keys if theirs[0] <= keys[k]),
                "a checkpoint is not signed",
            )
        old, new = sorted((theirs, tree))
        paths = [x["path"] for x in proofs if (x["old_size"], x["new_size"]) == (old[0], new[0])]
        require(
            theirs[0] in roots or paths, "your checkpoint cannot be linked to it without a proof"
        )
        is_linked = (
            roots[theirs[0]] == theirs[1]
            if theirs[0] in roots
            else is_consistent(old, new, paths[0])
        )
        require(is_linked, "it contradicts your checkpoint: you have been shown two histories")

    cosigners = set()
    for line in archive.open("attestations.jsonl") if "attestations.jsonl" in files else ():
        each, path = (found := json.loads(line))["checkpoint"], found["consistency"]
        require(
            is_consistent(read_checkpoint(each), tree, path), "an attestation is of another history"
        )
        counts = each.startswith(origin) and read_checkpoint(each)[0] > last
        cosigners |= {x.split("+", 2)[2] for x in witnesses if is_signed(each, x, 4) and counts}
    require(len(cosigners) >= quorum, f"only {len(cosigners)} of your witnesses cosigned all of it")
    return {
        name: statement[name] for name in ("document_id", "terms", "tree_size") if name in statement
    }


def main(arguments: list[str]) -> int:
    def text(path: str) -> str:
        data = Path(path).read_bytes()
        encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        return data.decode(encoding).replace("\r\n", "\n").strip() + "\n"

    def key(given: str) -> str:
        return (given if "+" in given else text(given)).strip()

    parser = argparse.ArgumentParser(description=__doc__, epilog=NOT_CHECKED)
    parser.add_argument("file", help="a bundle or a pack")
    parser.add_argument("--key", required=True, help="the log's verifier key, or its file")
    for name in ("--checkpoint", "--proof", "--witness"):
        parser.add_argument(name, action="append", default=[], help="may be repeated")
    parser.add_argument("--quorum", type=int, help="how many of the witnesses; by default all")
    given = parser.parse_args(arguments)
    try:
        kept, proofs = [*map(text, given.checkpoint)], [json.loads(text(x)) for x in given.proof]
        witnesses = set(map(key, given.witness))
        with ZipFile(given.file) as archive, localcontext(prec=MAX_PREC):
            found = verify(
                archive, key(given.key), kept, proofs, witnesses, given.quorum or len(witnesses)
            )
    except Exception as error:
        print(f"NOT VERIFIED: {error!r}")
        return 1
    print(f"Verified: {json.dumps(found)}\n{NOT_CHECKED}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
