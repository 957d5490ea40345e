from sqlalchemy import insert

from ledger.database.connections import read_transaction, write_transaction
from projections import tables
from projections.keys import term_key
from projections.precedents import MAX_POSTINGS, nearest


def test_rare_words_outweigh_common_ones_however_old_their_document_is(any_harness):
    common = [f"common{n}" for n in range(20)]
    documents = [[*common, "quince"]]
    documents += [
        [*common, f"shop{n}"] if n % 3 == 0 else ["other"] for n in range(6 * MAX_POSTINGS)
    ]
    with write_transaction(any_harness.ledger.database) as connection:
        for position, words in enumerate(documents):
            own = {"document_id": f"doc_{position}", "position": position}
            connection.execute(insert(tables.precedents), own | {"extractor": "bill"})
            keys = [own | {"key": term_key("bill", word)} for word in words]
            connection.execute(insert(tables.precedent_terms), keys)

    with read_transaction(any_harness.ledger.database) as connection:

        def best(extractor, other_than):
            found = nearest(connection, extractor, documents[0], other_than=other_than, limit=2)
            return [match.document_id for match in found]

        assert best("bill", "")[0] == "doc_0"
        assert "doc_0" not in best("bill", "doc_0")
        assert best("receipt", "") == []
