"""Plans what the model reads of a document for heads, and reads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from app.extraction.heads.linear.arithmetic import Bytes
from app.extraction.heads.retrieval import select_passages
from app.extraction.propose.keywords import keywords
from app.extraction.propose.rank.ranking import rank_candidates
from app.extraction.rows.options import RowInputs, list_options
from app.extraction.rows.read import RowReader, is_row_list
from app.extraction.spec.extractor import NUMERIC_TYPES, Extractor, FieldSpec
from app.extraction.text.spans import GAP, TextSpan, collapse_whitespace
from app.extraction.values.typed_text import TypedText
from app.reading.result import Reading
from inference.engine import Conditions
from inference.hidden_states import StatesEngine
from ledger.format.value import Value
from onrecord.errors import Code, RefusalError

SCHEME = 1
"""Names how a stored call and a stored head give scores: the states, candidates and traits.

That must never change. To change it, add a scheme and keep the code of this one.
"""

DESCRIPTION_CHARACTERS = 120
# A typical value of a state is this many steps of a byte.
STATE_STEPS = 36


class Proposal(NamedTuple):
    """A span that the rules of the stage `propose` put forward."""

    start: int
    end: int
    values: tuple[str, ...]
    """What a typed span may mean. Empty for text, and for a typed span that is incomplete."""
    points: float


class FieldInputs(Value):
    cue: tuple[int, int]
    """The range of tokens, after the document, that names the field."""
    proposals: tuple[Proposal, ...]
    """All of a typed field's candidates. For text, the spans that a rule moved."""
    keywords: tuple[tuple[int, int], ...]
    """The offset of each of the field's keywords in the text, with its weight."""


class HeadCall(Value):
    """Everything but the text, the model and the heads that decides the scores."""

    scheme: int = SCHEME
    layers: tuple[int, ...]
    token_ids: tuple[int, ...]
    token_ends: tuple[int, ...]
    """Where each token ends in the stored text, up to the last token of the last passage."""
    passages: tuple[TextSpan, ...]
    left_out: tuple[TextSpan, ...]
    """The rest of the document, which the model did not read."""
    fields: dict[str, FieldInputs]
    rows: dict[str, RowInputs] = Field(default_factory=dict)
    """The candidates of each list of rows."""


@dataclass(frozen=True, eq=False)
class EncodedDocument:
    text: str
    call: HeadCall
    states: Bytes
    """[token][dimension]"""
    digest: str
    """Of the hidden states as the engine gave them, by STATES_DIGEST_SCHEME."""
    conditions: Conditions


def can_have_head(spec: FieldSpec) -> bool:
    """Whether a head can choose its value or values. Lists of rows have heads of another kind."""
    if spec.type == "list":
        return spec.of is not None and not spec.columns[0].inferred
    return spec.quote


def item_spec(spec: FieldSpec) -> FieldSpec:
    """The field itself, or one item of it if it is a list of values."""
    return spec.columns[0] if spec.of else spec


def plan_call(
    extractor: Extractor,
    text: str,
    locale: str | None,
    engine: StatesEngine,
    reading: Reading | None = None,
) -> HeadCall:
    """The same call serves whichever fields have heads, so its states can be kept and reused.

    Without the text's `reading`, tables are only those that the text itself shows.
    """
    document = TypedText(text, locale)
    specs = [spec for spec in extractor.fields if can_have_head(spec)]
    tokens, closing, *cues = (engine.tokenize(part).ids for part in _frame(specs))
    room = engine.info.context_length - len(tokens) - len(closing) - sum(map(len, cues))
    if not (passages := select_passages(specs, document, engine, room)):
        raise RefusalError(
            Code.CONTEXT_TOO_SMALL,
            f"the fields of {extractor.name} leave no room for a document in the model's "
            f"{engine.info.context_length} tokens; raise ONRECORD_CACHE_MB, or use fewer fields",
        )
    ends = [0] * len(tokens)
    for index, passage in enumerate(passages):
        gap, own = engine.tokenize(GAP if index else "").ids, engine.tokenize(passage.of(text))
        tokens += gap + own.ids
        ends += [ends[-1]] * len(gap) + [passage.start + end for end in own.ends]
    tokens += closing
    fields = {}
    for spec, cue in zip(specs, cues, strict=True):
        fields[spec.name] = FieldInputs(
            cue=(len(tokens), len(tokens) + len(cue)),
            proposals=_proposals(document, item_spec(spec), passages, extractor.fields),
            keywords=_keywords(text, spec, passages),
        )
        tokens += cue
    plain = Reading(text=text, media_type="text/plain", reader="")
    reader = RowReader(extractor, reading or plain, document)
    lists = filter(is_row_list, extractor.fields)
    edges = [0, *(edge for passage in passages for edge in passage), len(text)]
    gaps = map(TextSpan, edges[::2], edges[1::2])
    return HeadCall(
        layers=layers_of(engine.num_layers),
        token_ids=tuple(tokens),
        token_ends=tuple(ends),
        passages=tuple(passages),
        left_out=tuple(gap for gap in gaps if gap.start < gap.end),
        fields=fields,
        rows={spec.name: list_options(reader, spec, passages) for spec in lists},
    )


def prompt_text(extractor: Extractor, text: str, call: HeadCall) -> str:
    """What a call's tokens spell."""
    opening, *rest = _frame([extractor.field(name) for name in call.fields])
    return "".join([opening, GAP.join(passage.of(text) for passage in call.passages), *rest])


async def encode(call: HeadCall, text: str, engine: StatesEngine) -> EncodedDocument:
    """Runs a planned or a stored call. Raises InferenceError."""
    states = await engine.hidden_states(call.token_ids, call.layers)
    return EncodedDocument(text, call, to_bytes(states.values), states.digest, states.conditions)


def layers_of(num_layers: int) -> tuple[int, ...]:
    """Just past halfway, a state says most about its token's role. Later layers add only cost."""
    return (max(1, num_layers * 3 // 5),)


def to_bytes(states: NDArray[np.float32]) -> Bytes:
    """Scales each state to a common size, and puts a token's layers side by side.

    A few dimensions are hundreds of times larger than the rest. A square root tames them.
    """
    roots = np.sqrt(np.abs(np.nan_to_num(states)))
    typical = np.cumsum(roots, 2)[:, :, -1:] / np.float32(states.shape[2] * STATE_STEPS)
    steps = np.minimum(np.rint(roots / np.maximum(typical, np.float32(1e-30))), 127)
    return np.concatenate(np.copysign(steps, states).astype(np.int8), axis=1)


def canonical(spec: FieldSpec, value: str) -> str:
    """A typed value in the one spelling that its equals share."""
    if spec.type not in NUMERIC_TYPES:
        return value
    written = f"{Decimal(value):f}"
    return written.rstrip("0").removesuffix(".") if "." in written else written


def _frame(specs: Sequence[FieldSpec]) -> list[str]:
    """What comes before the text, what closes it, and each field's cue.

    The fields come first too, so that a token's state depends on what is sought.
    """
    sought = [
        collapse_whitespace(spec.description)[:DESCRIPTION_CHARACTERS]
        or spec.name.replace("_", " ")
        for spec in specs
    ]
    listed = "".join(f"- {one}\n" for one in sought)
    cues = [f"\n{one.capitalize()}:" for one in sought]
    return [f"Read the document and find:\n{listed}\nDocument:\n", "\n\n", *cues]


def _proposals(
    document: TypedText, spec: FieldSpec, passages: Sequence[TextSpan], fields: Sequence[FieldSpec]
) -> tuple[Proposal, ...]:
    proposals = []
    for one in rank_candidates(document, spec, passages, siblings=fields):
        if one.candidate:
            values = [canonical(spec, value) for value in one.candidate.values if spec.typed]
            proposals.append(Proposal(*one.candidate.span, tuple(values), round(one.points, 2)))
    return tuple(sorted(proposals))


def _keywords(
    text: str, spec: FieldSpec, passages: Sequence[TextSpan]
) -> tuple[tuple[int, int], ...]:
    found = []
    for passage in passages:
        # The one letter whose lower case is longer would shift the offsets.
        lowered = passage.of(text).replace("İ", "I").lower()
        for pattern, weight in keywords(spec):
            found += [
                (passage.start + m.start(), int(2 * weight)) for m in pattern.finditer(lowered)
            ]
    return tuple(sorted(found))
