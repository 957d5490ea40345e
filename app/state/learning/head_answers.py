"""A head's stored weights and the answer that they give, for extraction and for replay alike.

This loads NumPy, so it is imported only where a head is about to run.
"""

from collections.abc import Collection

from app.extraction.heads.calls import EncodedDocument
from app.extraction.heads.head import Head
from app.extraction.heads.scoring import HeadOutput, score_document
from inference.engine import Answer
from inference.hidden_states import STATES_DIGEST_SCHEME
from ledger.format.value import Value


class HeadWeights(Value):
    fields: dict[str, Head]
    agreement: float
    """As in the lineage."""


class _RawOutput(HeadOutput):
    agreement: float
    """Stored with the scores, so that parsing needs nothing of the head."""


def head_answer(weights: HeadWeights, fields: Collection[str], document: EncodedDocument) -> Answer:
    output = score_document([weights.fields[name] for name in fields], document)
    return Answer(
        text=_RawOutput(fields=output.fields, agreement=weights.agreement).model_dump_json(),
        finish_reason="stop",
        steps=(),
        logits_digest=document.digest,
        digest_scheme=STATES_DIGEST_SCHEME,
        conditions=document.conditions,
    )
