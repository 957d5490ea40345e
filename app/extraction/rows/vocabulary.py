"""The bookkeeping words that name a column's role, or mark a line as no item.

They are one kind of evidence among several: arithmetic and the extractor's own words work without.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from app.extraction.rows.candidates import Kind
from app.extraction.spec.extractor import FieldSpec

Role = Literal[
    "balance", "debit", "credit", "discount", "tax", "unit_price", "quantity", "amount", "price",
    "code", "name",
]  # fmt: skip

_TAX = r"tax(es)?|vat|[csi]?gst|hst|mwst|ust|\w*steuer\w*|tva|btw|iva|moms|ppn|消費税|税额"
_DISCOUNT = r"disc|discou?nts?|\w*rabat\w*|nachlass|skonto|remise|korting|sconto|des?cue?o?nto|値引"
_TOTAL = r"\w*totaa?l\w?|gesamt\w*|\w*summe|\w*betrag|montant|razem|suma|итого|合計|合计|小計|小计"
# The first that matches counts, so `Tax amount` is a tax and `Unit price` no plain price.
_ROLES: dict[Role, str] = {
    "balance": r"balance|saldo|solde|kontostand|残高|余额",
    "debit": r"debits?|(paid|money|payments?) out|out|withdraw\w+|soll|belastung|af|cargos?|uscite",
    "credit": r"credits?|(paid|money|payments?) in|^in$|deposits?|haben|gutschrift|bij|abonos?",
    "discount": _DISCOUNT,
    "tax": _TAX,
    "unit_price": r"unit (price|cost)|price (per|unit)|each|rate|einzelpreis|unitaire|unitario|"
    r"per stuk|stukprijs|単価|单价",
    "quantity": r"quantit\w+|qty|qte|count|hours|units|menge|anzahl|aantal|hoeveelheid|cantidad|"
    r"ilosc|数量",
    "amount": rf"amount|sum|value|net|^(netto|gross|brutto)$|{_TOTAL}|"
    r"bedrag|import[eo]|wartosc|金額|金额",
    "price": r"price|cost|\w*preis|prix|prijs|precio|prezzo|preco|cena",
    "code": r"code|sku|ref|reference|no|nr|number|id|pos|ean|\w*nummer",
    "name": r"name|title|descri\w+|details|particulars|narrative|items?|products?|services?|"
    r"payee|merchant|counterparty|narration|verwendungszweck|buchungstext|"
    r"arti[ck]\w+|bezeichnung|beschreibung|designation|libelle|omschrijving|concepto|品名|摘要",
}
# `Amount incl. VAT` is an amount.
_TAX_BASIS = rf"\b(incl?|excl?|including|excluding|before|after|with|inkl|exkl|ohne) ({_TAX})\b"
_KINDS: dict[Kind, str] = {
    "carried": r"(brought|carried) (forward|over)|(opening|closing|previous|new) balance|"
    r"(beginning|starting|ending) balance|balance forward|[a-z]{3,}saldo|saldovortrag|"
    r"(solde|saldo|kontostand)( \w+teur)? (a[lmu]|vom|per|anterior|ini\w+|final\w?|precedent\w?)|"
    r"balance [bc] f|ubertrag|a reporter|(alter|neuer) (saldo|kontostand)|(ancien|nouveau) solde",
    "total": rf"{_TOTAL}|net|nett|netto|gross|brutto|due|payable|balance|sum|a payer|zu zahlen",
    "tax": rf"{_TAX}|rounding|round|tip|gratuity",
    "payment": r"cash|change|tendered|paid|payments?|visa|mastercard|(credit|debit) card|debit",
    "discount": _DISCOUNT,
}
_MONEY_OUT = r"^(d[rb]?|dbit|od|s)$|\b(fees?|charges|checks|cheques|purchases)\b"
_QUALIFIERS = r"sub|grand|amount|of|the|for|incl|excl|ht|ttc|charge|sales|value|order|invoice"
# A scan often gets one letter of a word wrong.
_NEAR_TOTAL = re.compile(r"\b(sub)?(.otal|t.tal|to.al|tot.l|tota.|ttl)\b")


class Wording(NamedTuple):
    kind: Kind
    other_words: int
    """How many words of the label have nothing to do with that kind."""


def role_of(words: str) -> Role | None:
    plain, num_bases = re.subn(_TAX_BASIS, "", plain_words(words))
    if num_bases and not plain:
        return "amount"
    return next((role for role, one in _ROLES.items() if _whole(one).search(plain)), None)


def side_of(words: str) -> int:
    """1 for words that mean money in, -1 for money out, and otherwise 0."""
    plain, role = plain_words(words), role_of(words)
    if role == "credit" or re.fullmatch("cr?|crdt|h", plain):
        return 1
    return -(role == "debit" or re.search(_MONEY_OUT, plain) is not None)


def is_before_tax(words: str) -> bool | None:
    """None if the words do not say."""
    plain = plain_words(words)
    if _whole(rf"gross|brutto|ttc|(in[ck]l|including|with|after) ({_TAX})").search(plain):
        return False
    return True if _whole(rf"net|netto|ht|{_TAX_BASIS}").search(plain) else None


def names_nothing(label: str) -> bool:
    """Whether it is only a word such as `Amount`."""
    return re.fullmatch(_QUALIFIERS, plain_words(label)) is not None


def names_columns(line: str) -> bool:
    """Whether a line with no grid is a row of headings."""
    roles = [role_of(word) for word in line.split()]
    return len(set(roles) - {None}) > 1 and 2 * roles.count(None) <= len(roles)


def column_roles(spec: FieldSpec) -> dict[Role, FieldSpec]:
    """The column that plays each role. A list with a text and money has a name and an amount."""
    roles: dict[Role, FieldSpec] = {}
    for wording in ("name", "description"):
        for column in spec.fields:
            role = role_of(getattr(column, wording))
            if role and _suits(role, column) and column not in roles.values():
                roles.setdefault(role, column)
    rest = sorted((c for c in spec.fields if c not in roles.values()), key=lambda c: not c.required)
    money = [column for column in rest if column.type == "money"]
    has_amount = not roles.keys().isdisjoint(("amount", "debit", "credit"))
    if price := roles.pop("price", None):
        roles.setdefault("unit_price" if has_amount else "amount", price)
    elif len(money) == 1 and not has_amount:
        roles["amount"] = money[0]
    if text := next((column for column in rest if column.type == "text"), None):
        roles.setdefault("name", text)
    return roles


def wording_of(label: str, siblings: Sequence[str]) -> Wording:
    """`siblings` name the extractor's single amounts, whose lines are no items either."""
    plain = _NEAR_TOTAL.sub("total", plain_words(label))
    patterns = [*_KINDS.items(), *(("tax", re.escape(one)) for one in siblings)]
    kinds = [kind for kind, pattern in patterns if _whole(pattern).search(plain)]
    if not kinds:
        return Wording("item", len(plain.split()))
    rest = _whole("|".join([*(pattern for _, pattern in patterns), _QUALIFIERS])).sub("", plain)
    others = [word for word in re.findall(r"[^\W\d]{3,}", rest) if not _is_code(word, label)]
    return Wording(kinds[0], len(others))


def plain_words(text: str) -> str:
    """Lower-case words without accents, with one space between them."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", text)
    letters = (c for c in unicodedata.normalize("NFKD", spaced) if not unicodedata.combining(c))
    return " ".join(re.findall(r"[^\W_]+", "".join(letters).casefold()))


def _is_code(word: str, label: str) -> bool:
    """As in `Total GBP`."""
    return len(word) == 3 and word.upper() in label and not label.isupper()


def _suits(role: Role, column: FieldSpec) -> bool:
    if role in ("name", "code"):
        return column.type == "text" or (role == "code" and column.type == "identifier")
    if role == "quantity":
        return column.type in ("number", "integer")
    return column.type in ("money", "number", "integer", "percentage")


@lru_cache(maxsize=256)
def _whole(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])")
