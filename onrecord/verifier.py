"""Verifies an onrecord bundle or pack by docs/format.md. To read it, start at `verify`."""

import argparse
import hashlib
import json
import re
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
ROUTINE = """DocumentReceived DocumentRead DocumentFound MembersFound PagesSplit KindRequested
KindAnswered KindDecided ExtractionRequested ExtractionInterrupted ModelAnswered HeadAnswered
SecondModelAnswered AnswerReported ExtractionConcluded ExtractionFailed ConclusionApproved
DecisionRecorded EngineRegistered EngineProbed HeadFitted HeadRetired ThresholdsCalibrated
ReadsSealed RetentionRunStarted""".split()  # noqa: SIM905
COLUMNS = {  # The last two need a schedule.
    "population": "document_id position received actor parent_id extractor version outcome",
    "counts": "extractor outcome count",
    "exceptions": "position time type document_id actor detail in_period",
    "sample": "number document_id",
    "schedule": "document_id extractor outcome field status value currency decided_by",
    "totals": "extractor field currency documents total needs_review",
}
EVIDENCE = re.compile(r"parts/.*|checkpoint.txt|proofs.json|(events|period|attestations).jsonl")
TIME = re.compile(r"[0-9]{4}(-[0-9]{2}){2}T[0-9]{2}(:[0-9]{2}){2}\.[0-9]{6}Z")
REFERENCE = re.compile(r'{"commitment": "([^"]*)", "owner": "([^"]*)"')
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
        value, message = each[8:] if header else each, f"{header}{text}\n".encode()
        Ed25519PublicKey.from_public_bytes(public[1:]).verify(value, message)
    return bool(signatures)


def follow_handovers(key: str, rotations: Iterable[Json]) -> dict[str, int]:
    """The log's keys, oldest first, each with the largest size that it may sign."""
    keys: dict[str, int] = {}
    for data in rotations:
        old, new, note = data["old_key"], data["new_key"], data["handover"]
        if old.split("+")[0] == key.split("+")[0]:
            *lines, size = note.split("\n")[:4]
            require(lines == ["onrecord key handover v1", old, new], "a handover names other keys")
            require(is_signed(note, old) and is_signed(note, new), "a handover is not signed")
            require([old, *keys][-1] == old and new not in keys, "the handovers form no chain")
            keys |= {old: int(size), new: 2**64}
    require(not keys or key in keys, "your key is in none of the log's handovers")
    return keys or {key: 2**64}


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
    first, *rest = frontier or [sha256()]
    return sha256(b"\1", first, join(rest)) if rest else first


def require_parts(events: list[Json], files: Json) -> None:
    """Every part that a document owns must be there, unless it was erased."""
    if all(each["type"] != "DocumentErased" for each in events):
        for name, owner in REFERENCE.findall(json.dumps(events, sort_keys=True)):
            require(owner != events[0]["subject"] or f"parts/{name}" in files, "a part is missing")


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
            require(data["rule"] == 1, "it needs a later verifier")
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
    """The schedule's rows: each value, and each cell of a list, with who decided it."""
    for name, field in fields.items():
        if isinstance(value := field["value"], list) and value:
            for n, item in enumerate(value):
                cells = {f".{n}": item} if isinstance(item.get("status"), str) else None
                yield from leaves(cells or {f".{n}.{k}": v for k, v in item.items()}, prefix + name)
        else:
            by = "person" if field["source"] == "person" else field.get("decided_by")
            value = None if value == [] else value
            yield [prefix + name, field["status"], value, field["currency"], by]


def draw(terms: Json, frame: list[str], units: dict[str, list[tuple[str, Fraction]]]) -> list[str]:
    seed, size, drawn = f"{terms['seed']}\n".encode(), terms["sample"], list[str]()
    if terms["by_amount"] is None:
        return sorted(frame, key=lambda id_: sha256(seed, id_.encode()))[:size]
    for currency, amounts in sorted(units.items()):
        total, end = sum(amount for _, amount in amounts), Fraction()
        start = Fraction(int.from_bytes(sha256(seed, currency.encode())), 2**256)
        points = [(start + k) * total / size for k in range(size)]
        for id_, amount in amounts:
            end += amount
            while points and points[0] < end:
                drawn, points = [*drawn, id_], points[1:]
    return list(dict.fromkeys(drawn))


class Pack:
    """Reads the run of events in period.jsonl, and derives each table's hash from it."""

    def __init__(self, archive: ZipFile, statement: Json, sizes: set[int]) -> None:
        self.archive, self.terms, first = archive, statement["terms"], statement["first_position"]
        self.since, self.until = self.terms["since"], self.terms["until"] or "9999"
        require(all(TIME.fullmatch(x) for x in {self.since, self.until} - {"9999"}), "a bad period")
        frontier = list(map(b64decode, statement["frontier"]))
        require(list(map(len, frontier)) == [32] * first.bit_count(), "the frontier is malformed")
        self.size, self.start, self.stop, self.roots = first, first, first, {first: join(frontier)}
        self.documents: dict[str, list[bytes]] = defaultdict(list)
        self.exceptions, previous, time = list[Json](), None if first else "0" * 64, ""
        for at, line in enumerate(archive.open("period.jsonl"), first):
            event, node = json.loads(line), sha256(b"\0", line.removesuffix(b"\n"))
            kind, data, subject = event["type"], event["data"], event["subject"]
            require(event["position"] == at and TIME.fullmatch(event["time"]), f"no event {at}")
            require(previous in (None, event["previous"]), f"event {at} breaks the chain")
            require(event["time"] >= time or kind == "ClockReset", f"event {at} goes back in time")
            require(data.get("document_id", subject) == subject, f"event {at} is misfiled")
            previous, time, self.size = node.hex(), event["time"], at + 1
            require(not 0 < first == at or time < self.since, "it starts inside the period")
            for _ in range((self.size & -self.size).bit_length() - 1):  # Each subtree it completes.
                node = sha256(b"\1", frontier.pop(), node)
            frontier.append(node)
            self.roots |= {self.size: join(frontier)} if self.size in sizes else {}
            self.start = self.size if time < self.since else self.start
            self.stop = self.size if time <= self.until else self.stop
            if kind == "DocumentReceived" or subject in self.documents:
                self.documents[subject].append(zlib.compress(line, 1))  # To save memory.
            is_special = data.get("decided_by") == "person" or data.get("num_left_out")
            self.exceptions += [event] if is_special or kind not in ROUTINE else []
        require(self.size > first or not first, "it has no events")
        self.tables = {name: hashlib.sha256("\ufeff".encode()) for name in COLUMNS}
        for name, columns in COLUMNS.items():
            self.write(name, *columns.split())

    def write(self, table: str, *row: Any) -> None:
        cells = ["" if x is None else x if isinstance(x, str) else json.dumps(x) for x in row]
        cells = [f"'{x}" if FORMULA.match(x) and not NUMBER.fullmatch(x) else x for x in cells]
        line = ",".join('"' + x.replace('"', '""') + '"' for x in cells)
        self.tables[table].update(f"{line}\r\n".encode())

    def includes(self, event: Json) -> bool:
        is_stamped = any(self.since <= event.get(x, "") <= self.until for x in ("time", "clock"))
        return is_stamped or self.start <= event["position"] < self.stop

    def events_of(self, document_id: str) -> list[Json]:
        return [json.loads(zlib.decompress(each)) for each in self.documents[document_id]]

    def derive(self, catalog: list[Json], files: Json) -> list[str]:
        """Writes the six tables, and returns the sample."""
        findings = iter(self.archive.open("findings.jsonl") if self.terms["schedule"] else ())
        money, counts, members = dict(self.money_fields(catalog)), Counter[Any](), {}
        amounts, units = defaultdict(list), defaultdict(list)
        for events in (x for x in map(self.events_of, self.documents) if self.includes(x[0])):
            (own, conclusions), id_ = conclude(events), events[0]["subject"]
            arrival = [events[0][key] for key in ("subject", "position", "time", "actor")]
            members[id_] = not (own["children"] or own["runs"])  # Whether it can be drawn.
            for name, now in (conclusions or {"": own}).items():
                outcome, version = now["outcome"], now.get("from", {}).get("extractor_version")
                self.write("population", *arrival, own["parent_id"], name, version, outcome)
                counts[name, outcome] += 1
                if not (self.terms["schedule"] and now.get("findings") and outcome != "erased"):
                    continue
                part = b64decode(json.loads(next(findings, b'""')))
                require(sha256(part).hex() == now["findings"]["part"]["commitment"], "other values")
                for field, *entry in leaves(json.loads(zlib.decompress(part[32:]))["fields"]):
                    self.write("schedule", id_, name, outcome, field, *entry)
                    is_money = outcome != "withdrawn" and field in money[name, version]
                    if is_money and NUMBER.fullmatch(value := str(entry[1])):
                        amounts[name, field, entry[2] or ""].append((Decimal(value), outcome))
                        if field == self.terms["by_amount"]:
                            units[entry[2] or ""].append((id_, abs(Fraction(value))))
        require(next(findings, None) is None, "it has values of no document")
        for key, count in sorted(counts.items()):
            self.write("counts", *key, count)
        for key, found in sorted(amounts.items()):
            doubtful = sum((x for x, outcome in found if outcome == "needs_review"), Decimal())
            self.write("totals", *key, len(found), f"{sum(x for x, _ in found):f}", f"{doubtful:f}")
        sample = draw(self.terms, [*filter(members.get, members)], units)
        for number, id_ in enumerate(sample, 1):
            require_parts(self.events_of(id_), files)
            self.write("sample", number, id_)
        for x in (x for x in self.exceptions if self.includes(x) or x["subject"] in members):
            given = ((k, v) for k in DETAILS if isinstance(v := x["data"].get(k), str | int | list))
            detail = "; ".join(f"{k}={','.join(v) if isinstance(v, list) else v}" for k, v in given)
            what = x["type"], x["data"].get("document_id"), x["actor"], detail
            self.write("exceptions", x["position"], x["time"], *what, self.includes(x))
        return sample

    def money_fields(self, catalog: list[Json]) -> Iterator[tuple[tuple[str, int], set[str]]]:
        for data in (x["data"] for x in catalog if x["type"] == "ExtractorRegistered"):
            if (name := f"parts/{data['definition']['commitment']}") in self.archive.namelist():
                definition = json.loads(zlib.decompress(self.archive.read(name)[32:]))
                specs = definition["fields"] + definition.get("computed", [])
                money = {spec["name"] for spec in specs if spec["type"] == "money"}
                yield (data["name"], data["version"]), money


def verify(archive: ZipFile, key: str, kept: list[str], proofs: list[Json], given: Any) -> Json:
    # 1. The statement lists exactly these files, and each part is what its name commits to.
    note, signed = (archive.read(name).decode() for name in ("statement.txt", "checkpoint.txt"))
    header, statement = note.split("\n")[0], json.loads(note.split("\n")[1])
    require(header in ("onrecord bundle v1", "onrecord pack v1"), "it is of an unknown format")
    files, names = statement["files"], [x for x in archive.namelist() if not x.endswith("/")]
    require(sorted(names) == sorted([*files, "statement.txt"]), "a file was added or removed")
    for name, digest in files.items():
        found = hashlib.file_digest(archive.open(name), "sha256")  # type: ignore[call-overload]
        require(found.hexdigest() == digest, f"{name} was changed")
        require(not name.startswith("parts/") or name == f"parts/{digest}", f"{name} is forged")

    # 2. Each event of events.jsonl is in the checkpoint's tree.
    size, root = tree = read_checkpoint(signed)
    lines, paths = archive.read("events.jsonl").splitlines(), archive.read("proofs.json")
    events, previous, roots = list(map(json.loads, lines)), -1, {0: sha256(), size: root}
    for line, event, proof in zip(lines, events, json.loads(paths), strict=True):
        at, path = event["position"], list(map(b64decode, proof["path"]))
        require(previous < at < statement.get("first_position", size), f"event {at} is misplaced")
        require(climb(at, size - 1, sha256(b"\0", line), path)[1] == root, f"event {at} is forged")
        previous = at

    # 3. A pack's tables follow from its events. A bundle has all that its statement says.
    if header == "onrecord pack v1":
        pack = Pack(archive, statement, {size, *(read_checkpoint(x)[0] for x in kept)})
        require(pack.size == size and pack.roots[size] == root, "its events are not those signed")
        events, roots = events + pack.exceptions, roots | pack.roots
        pages = [f"sample/{n}.html" for n, _ in enumerate(pack.derive(events, files), 1)]
        tables = list(pack.tables.items())[: None if pack.terms["schedule"] else -2]
        derived = {f"{name}.csv": table.hexdigest() for name, table in tables}
        others = ["report.html", *pages] + ["findings.jsonl"] * pack.terms["schedule"]
        derived |= {name: files[name] for name in others}  # These need only be there.
        for name in derived.keys() | {x for x in files if not EVIDENCE.fullmatch(x)}:
            require(files.get(name) == derived.get(name), f"{name} is not what the events give")
    else:
        own = [each for each in events if each["subject"] == statement["document_id"]]
        stated = {(x, n) for x, head in statement["stream_heads"].items() for n in range(head + 1)}
        require({(x["stream"], x["stream_version"]) for x in own} == stated, "events are left out")
        require_parts(own, files)
        proofs += json.loads(archive.read(name)) if (name := "consistency.json") in files else []
    require(given.seed is None or given.seed == statement["terms"]["seed"], "it has another seed")

    # 4. Your key leads to the signer's, and your checkpoints are of the same history.
    keys = follow_handovers(key, (x["data"] for x in events if x["type"] == "SigningKeyRotated"))
    origin, current = key.split("+")[0] + "\n", statement["key"]
    require([*keys][-1] == current and is_signed(note, current), "another key signed it")
    require(signed.startswith(origin) and size == statement["tree_size"], "another checkpoint")
    for each in (signed, *kept):
        old, new = sorted((theirs := read_checkpoint(each), tree))
        is_good = any(is_signed(each, x) for x, last in keys.items() if theirs[0] <= last)
        require(is_good or theirs[0] > size or not each.startswith(origin), "unsigned checkpoint")
        links = [x["path"] for x in proofs if (x["old_size"], x["new_size"]) == (old[0], new[0])]
        require((known := roots.get(theirs[0])) or links, "only a proof can link your checkpoint")
        is_linked = known == theirs[1] if known else is_consistent(old, new, links[0])
        require(is_linked, "you have been shown two histories")

    # 5. Enough of your witnesses have cosigned its checkpoint.
    cosigners = set()
    for line in archive.open("attestations.jsonl") if "attestations.jsonl" in files else ():
        each, proof = json.loads(line)["checkpoint"], json.loads(line)["consistency"]
        require(is_consistent(read_checkpoint(each), tree, proof), "another history is attested")
        signers = {x.split("+", 2)[2] for x in given.witness if is_signed(each, x, 4)}
        cosigners |= signers if each.startswith(origin) and read_checkpoint(each) == tree else set()
    quorum = len(given.witness) if given.quorum is None else max(given.quorum, 1)
    require(len(cosigners) >= quorum, "too few witnesses cosigned it")
    return {x: statement[x] for x in ("document_id", "terms", "tree_size") if x in statement}


def main(arguments: list[str] | None = None) -> int:
    def text(path: str) -> str:
        data = Path(path).read_bytes()
        encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        return data.decode(encoding).replace("\r\n", "\n").strip() + "\n"

    parser = argparse.ArgumentParser(description=__doc__, epilog=NOT_CHECKED)
    parser.add_argument("file", help="a bundle or a pack")
    parser.add_argument("--key", required=True, help="the log's verifier key, or its file")
    for name in ("--checkpoint", "--proof", "--witness"):
        parser.add_argument(name, action="append", default=[], help="may be repeated")
    parser.add_argument("--quorum", type=int, help="how many of the witnesses; by default all")
    parser.add_argument("--seed", help="the one that you sent for a pack")
    given = parser.parse_args(arguments)
    try:
        keys = [given.key, *given.witness]
        key, *given.witness = [(x if "+" in x else text(x)).strip() for x in keys]
        kept, proofs = [*map(text, given.checkpoint)], [json.loads(text(x)) for x in given.proof]
        with ZipFile(given.file) as archive, localcontext(prec=MAX_PREC):
            print(f"Verified {verify(archive, key, kept, proofs, given)!a}.\n{NOT_CHECKED}")
    except Exception as error:
        print(f"NOT VERIFIED: {error!r}")
        return 1
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
