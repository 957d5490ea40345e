"""Calls every route, console page and command with another workspace's ids.

They are discovered from the application, so a new one is covered as soon as it exists.
"""

import contextlib
import io
import re
import zipfile
from pathlib import Path

import pytest

from app.cli.main import cli
from app.records.catalog.principals import create_key
from app.records.documents import retention
from ledger.format.events import HEADS
from projections.folds.heads import fold_heads
from tests.app.console.conftest import Visitor
from tests.app.records.training import orders
from tests.app.workspaces.conftest import bearer, parser_of
from tests.harness import ANSWER, BILL, TEXT

pytestmark = pytest.mark.parametrize("database_url", ["sqlite", "pgbouncer"], indirect=True)

SECRET = "Zanzibar"
ID = re.compile(r"\b[a-z]{3,4}_[0-9A-Za-z]{12,}")
# They open no workspace, or act on all by the operator's right, or load models for minutes.
NOT_WALKED = ("demo", "eval", "probe", "watch", "workspaces", "lab", "extractors init", "migrate")
# The kind of id that a parameter takes, where its name does not say. Others get a document's.
ALIASES = {
    "version_id": "extractor",
    "what": "extractor",
    "left": "extraction",
    "right": "extraction",
    "targets": "extraction",
}
PLAIN = {"integer": 1, "number": 1, "boolean": False, "object": {}, "array": []}
# Each application's OpenAPI document, which is slow to make and the same every time.
DESCRIBED = {}


def fill(harness, with_head):
    """Gives a workspace one of everything. Returns its ids by kind, and all that it knows."""
    extractor = harness.register(BILL.replace("name: bill", "name: theirs")).id
    text, answer = TEXT.replace("Quince", SECRET), ANSWER | {"shop": f"{SECRET} Cafe"}
    document = harness.extract(text, answer, extractor="theirs", reference=SECRET)
    harness.correct(document, reason=SECRET, total="10.00")
    retention.place_hold(harness.ledger, document, SECRET, actor=harness.actor)
    ids = {
        "document": document,
        "extraction": harness.conclusion(document).extraction_id,
        "hold": harness.ledger.about(document)[-1].event.hold_id,
        "key": create_key(harness.ledger, "admin", SECRET, actor=harness.actor).key_id,
        "extractor": extractor,
    }
    if with_head:
        orders.fill(harness)
        orders.train(harness)
        ids["head"] = next(iter(fold_heads(harness.ledger.about(HEADS))))
    signer = harness.service.signer.verifier_key().partition("+")[0]
    known = ID.findall(" ".join(each.raw.decode() for each in harness.ledger.read()))
    return ids, {SECRET, SECRET.lower(), signer, "theirs", *known}


class Walk:
    def __init__(self, firm, owner):
        self.own = firm.add("bolt")
        self.own.extract()
        self.owner = firm.default if owner == "default" else firm.add(owner)
        self.ids, self._secrets = fill(self.owner, with_head=owner != "default")

    def id_for(self, name):
        kind = ALIASES.get(name, re.sub("_ids?$", "", name))
        return self.ids.get(kind, self.ids["document"])

    def takes_id(self, name):
        return name in ALIASES or name in self.ids or bool(re.search("(^|_)ids?$", name))

    def leaked(self, data, sent):
        if zipfile.is_zipfile(io.BytesIO(data)):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                data = b"\n".join(map(archive.read, archive.namelist()))
        return {each for each in self._secrets if each.encode() in data and each not in sent}

    @contextlib.contextmanager
    def leaving_the_owner_alone(self):
        size = self.owner.ledger.size()
        yield
        assert self.owner.ledger.size() == size


@pytest.fixture
def walk(firm, database_url):
    """Behind a pooler, a query that named no schema would reach `default`."""
    return Walk(firm, "acme" if database_url.startswith("sqlite") else "default")


def example(walk, name, schema, described):
    """A value that passes validation, so that the request gets as far as looking its ids up."""
    if "$ref" in schema:
        schema = described["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    if options := schema.get("anyOf"):
        return example(walk, name, options[0], described)
    if fields := schema.get("properties"):
        return {n: example(walk, n, fields[n], described) for n in schema.get("required", ())}
    return schema.get("enum", [PLAIN.get(schema.get("type"), walk.id_for(name))])[0]


def requests(walk, site, name):
    """For each operation: with only what it needs, and then with each further id that it takes."""
    described = DESCRIBED[name] = DESCRIBED.get(name) or getattr(site, name).openapi()
    for path, operations in described["paths"].items():
        in_path = {name: walk.id_for(name) for name in re.findall(r"{(\w+)}", path)}
        for method, operation in operations.items():
            parameters = [p for p in operation.get("parameters", ()) if p["in"] != "header"]
            values = {
                p["name"]: example(walk, p["name"], p["schema"], described) for p in parameters
            }
            query = [p for p in parameters if p["in"] == "query"]
            needed = {p["name"]: values[p["name"]] for p in query if p.get("required")}
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            json = body and example(walk, "body", body["schema"], described)
            further = [p["name"] for p in query if walk.takes_id(p["name"])]
            for more in ({}, *({name: values[name]} for name in further if name not in needed)):
                yield (
                    method,
                    path,
                    {"url": path.format(**in_path | values), "params": needed | more, "json": json},
                )


def call_all(firm, walk, caller, only=None):
    with Visitor(firm.default) as visitor:
        visitor.harness = caller
        visitor.sign_in("admin")
        headers = bearer(visitor.key.key) | {"X-CSRF-Token": visitor.csrf}
        found = [*requests(walk, visitor.app, "_api"), *requests(walk, visitor.app, "_console")]
        for method, path, request in found:
            if only in (None, method) and path != "/console/sign-out":
                response = visitor.request(
                    method, **request, headers=headers, follow_redirects=False
                )
                yield path, response, walk.leaked(response.content, str(request))


def walk_routes_and_pages(firm, walk):
    not_found = set()
    for path, response, leaked in call_all(firm, walk, walk.own):
        assert not leaked, path
        assert response.status_code not in (401, 500), (path, response.text)
        if re.match(r"/v1/.*_id}", path):
            assert response.status_code in (404, 422), (path, response.text)
        if response.status_code == 404:
            not_found.add(path)
    assert len(not_found) > 35


def commands(group, words=()):
    for name, command in group.commands.items():
        line = (*words, name)
        if hasattr(command, "commands"):
            yield from commands(command, line)
        elif line == ("lab", "fragility") or not " ".join(line).startswith(NOT_WALKED):
            yield line, command


def command_lines(walk):
    for words, command in commands(parser_of(cli)):
        names = {each.name for each in command.params}
        if names & {"port", "metrics_port"}:  # A server, which serves every workspace.
            continue
        needed, further = [], []
        for each in command.params:
            flag = [] if each.param_type_name == "argument" else each.opts[:1]
            if each.name == "yes":
                needed += flag
            elif each.name == "output":
                needed += [*flag, f"{'-'.join(words)}.out"]
            elif each.required:
                usual = {"role": "admin", "values": "total=1", "since": "2000-01-01", "sample": "9"}
                needed += [*flag, usual.get(each.name, walk.id_for(each.name))]
            elif walk.takes_id(each.name):
                further.append([*flag, walk.id_for(each.name)])
        for more in ([], *further):
            yield [*words, *needed, *more]


def walk_commands(firm, walk):
    num_refused = 0
    for line in command_lines(walk):
        done = firm.command(*line, workspace="bolt", status=None)
        outputs = [(done.out + done.err).encode()]
        for file in Path().glob("*.out"):
            outputs.append(file.read_bytes())
            file.unlink()
        assert not any(walk.leaked(each, " ".join(line)) for each in outputs), line
        num_refused += bool(done.status) and walk.ids["document"] in done.err
    assert num_refused > 12


def test_nothing_of_another_workspace_is_found(firm, walk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with walk.leaving_the_owner_alone(), monkeypatch.context() as patch:
        # The commands share one engine, since loading it is what takes the time.
        engines = firm.default.service.engines
        patch.setattr("app.wiring.Engines", lambda _: engines)
        patch.setattr(engines, "close", lambda: None)
        walk_commands(firm, walk)
        walk_routes_and_pages(firm, walk)

    # The same requests do find things where they belong.
    assert len({path for path, _, found in call_all(firm, walk, walk.owner, "get") if found}) > 20
    shown = firm.command("explain", walk.ids["document"], workspace=walk.owner.ledger.workspace)
    assert SECRET in walk.leaked(shown.out.encode(), "")
