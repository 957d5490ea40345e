"""Finds the full names of companies and people in English prose."""

import re
from collections.abc import Sequence

from app.extraction.text.spans import TextSpan

_LEGAL_FORM = (
    r"(?i:inc|incorporated|corp|corporation|company|co|ltd|limited|l\.?l\.?[cp]|l\.?p|plc|gmbh|ag|"
    r"n\.[av]|b\.v|s\.a|asa|enterprises|bank|bancorp|group|holdings|partners|trust)\b\.?"
)
# Capitalised in a contract, but no part of anyone's name.
_STOP_WORD = (
    r"(?i:the|this|an?(?!\.)|and|by|between|among|with|for|to|from|dear|whereas|agreement|exhibit|"
    r"confidential\w*|information|section|date|effective|part(?:y|ies)|employee|executive|re|"
    r"board|directors?|president|ladies|gentlemen|attention|logo|plan|act|street|avenue|suite|each|any)\b"
)
_WORD = rf"(?!{_STOP_WORD})(?:[A-ZÀ-Þ]|\d+[A-Z¢])[\w¢&.'’-]*"
_RUN = rf"(?<![\w&.'’-]){_WORD}(?:\s(?:(?:&|of|\d)\s)?{_WORD}){{0,6}}(?:,\s{_LEGAL_FORM})?"
# A name with no legal form is recognised by the words before and after it.
_INTRODUCED = r"(?:\b(?:between|and|I,|Dear|by)|/s/|:|\A|\n)\s*\Z"
_DESCRIBED = (
    r"\s*(?:\((?:[^)]{0,40}[“\"]|herein)|,\s(?:an?|who|residing|[A-Z]\.[A-Z]\.)\s?|and\s[A-Z])"
)


def find_names(text: str, within: Sequence[TextSpan]) -> list[TextSpan]:
    found = []
    for span in within:
        for run in re.compile(_RUN).finditer(text, *span):
            # A heading on the line above may have run into the name.
            breaks = [run.start() + at.end() for at in re.finditer("\n", run[0])]
            for start in (run.start(), *breaks):
                forms = re.compile(rf"(?<=\s){_LEGAL_FORM}").finditer(text, start + 1, run.end())
                ends = [form.end() for form in forms]
                if ends:
                    found.append(TextSpan(start, ends[-1]))
                elif _is_bare_name(text, TextSpan(start, run.end())):
                    found.append(TextSpan(start, run.end()))
    return [span for span in found if not re.fullmatch(rf"(\W*{_LEGAL_FORM})+", span.of(text))]


def _is_bare_name(text: str, span: TextSpan) -> bool:
    name = span.of(text)
    if not 2 <= len(name.split()) <= 5 or re.search(r"\d\d", name):
        return False
    introduced = re.search(_INTRODUCED, text[max(0, span.start - 12) : span.start])
    has_initial = re.fullmatch(r"(\w+|[A-Z]\.)\s([A-Z]\.\s)+\w[\w\s'’-]+", name)
    return bool(has_initial or (introduced and re.compile(_DESCRIBED).match(text, span.end)))
