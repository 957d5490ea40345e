"""Which legacy encoding a text is in.

chardet's statistics need more text than a receipt has: it takes `Total 5,00 €` for Hebrew.
So each common encoding is first judged by whether its reading is spelled as any language is, and
chardet only chooses among those that pass.
"""

import codecs
import re
import unicodedata
from collections import Counter
from functools import cache
from itertools import pairwise

import chardet

from onrecord.errors import Code, RefusalError

# How much more likely chardet must find an encoding than Windows-1252, the commonest by far.
_HANDICAPS = {
    "cp1252": 1.0,
    **dict.fromkeys(("cp1251", "cp932", "gb18030", "cp949", "cp950"), 1.2),
    **dict.fromkeys(("cp1250", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "euc_jp"), 1.4),
    **dict.fromkeys(("cp1257", "cp1258", "iso8859-2", "iso8859-15", "koi8-u", "cp866"), 1.6),
    **dict.fromkeys(("mac-roman", "cp850", "cp437", "cp852", "iso8859-5", "iso8859-7"), 2.0),
}
_ICELANDIC = "áðéíóúýþæö"
# The letters beyond ASCII that one language uses.
_ALPHABETS = (
    *("àâæçéèêëîïôœùûüÿ", "äöüßé", "áéíñóúü", "áàâãçéêíóôõú", "àèéìòóù", "àçèéíïòóúü", "éèëïöü"),
    *("åäöéü", "æøåéü", _ICELANDIC, "äöõüšž", "ąćęłńóśźż", "áčďéěíňóřšťúůýž", "áéíóöőúüű"),
    *("áäčďéíĺľňóôŕšťúýž", "čćđšž", "ăâîșțşţ", "çğıİöşüâîû", "ąčęėįšųūž", "āčēģīķļņšūž"),
    "àáâăèéêíóôơùúưđ\u0300\u0301\u0303\u0309\u0323",
)
_FAMILIES = dict.fromkeys(("HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "IDEOGRAPHIC"), "CJK")
_EAST_ASIAN = ("CJK", "HANGUL")
_COMMON_SIGNS = "€£¥¢₪฿₫№§°±×÷©®™•·…–—‘’“”„«»¡¿½¼¾²³ºªµ´\xa0\xad،؛؟"
_INSIDE_WORDS = "’´–—…·•×/\xa0\xad"
_BEFORE_WORDS = _INSIDE_WORDS + "‘“„”«»¡¿°©"
_AFTER_WORDS = _INSIDE_WORDS + "‘“”«»®™°²³ºª€£،؛؟"
_PRICE = re.compile(r"[€£¥₪฿₫]\s?\d|\d\s?[€£¥₪฿₫](?!\w)")
_EVIDENCE = re.compile(rb"[^\r\n\x80-\xff]{0,40}(?:[\x80-\xff][^\r\n\x80-\xff]{0,40}){1,200}")
_EVIDENCE_BYTES = 4096


def guess(data: bytes) -> tuple[str, str]:
    """The likeliest encoding, and a note that says it is a guess."""
    sample = _evidence(data)
    readings = {name: sample.decode(name, "replace") for name in _HANDICAPS}
    faults = {name: _count_faults(text) for name, text in readings.items()}
    fewest = min(faults.values())
    num_high = sum(byte > 127 for byte in sample)
    if fewest > max(2, num_high / 4):
        raise RefusalError(
            Code.AMBIGUOUS_ENCODING,
            "it is not UTF-8, and makes sense in no common encoding. "
            "If it is text, name its encoding or save it as UTF-8.",
        )
    # Long text has foreign names and odd signs in it, and gives chardet enough to go by.
    passed = [name for name in _HANDICAPS if faults[name] <= fewest + num_high // 40]
    odds = _odds(sample, passed)
    if "cp1252" in passed:
        western = set(readings["cp1252"])
        # One accented letter is no evidence against the commonest encoding.
        passed = [n for n in passed if n == "cp1252" or len(western - set(readings[n])) > 1]
    best, *others = sorted(passed, key=lambda name: -odds[name])
    rivals = (n for n in others if readings[n] != readings[best] and odds[n] > odds[best] / 1.5)
    doubt = f", though it could be {rival}" if (rival := next(rivals, None)) else ""
    return best, (
        f"The encoding is not declared and was guessed to be {best}{doubt}. "
        "If letters look wrong, name the encoding or save the file as UTF-8."
    )


def _evidence(data: bytes) -> bytes:
    """The stretches of the text that have bytes beyond ASCII, wherever they are."""
    stretches, size, position = [], 0, 0
    high = re.compile(rb"[\x80-\xff]")
    while size < _EVIDENCE_BYTES and (first := high.search(data, position)):
        stretch = _EVIDENCE.search(data, max(position, first.start() - 40))
        if stretch is None:
            break
        stretches.append(stretch[0])
        size, position = size + len(stretch[0]), stretch.end()
    return b"\n".join(stretches)


def _odds(sample: bytes, encodings: list[str]) -> dict[str, float]:
    odds = dict.fromkeys(encodings, 0.001)
    for result in chardet.detect_all(sample, ignore_threshold=True, compat_names=False):
        name = codecs.lookup(result["encoding"] or "ascii").name
        name = {"big5hkscs": "cp950", "euc_jis_2004": "euc_jp", "koi8-r": "koi8-u"}.get(name, name)
        if name in odds:
            odds[name] = max(odds[name], result["confidence"])
    return {name: value / _HANDICAPS[name] for name, value in odds.items()}


def _count_faults(text: str) -> float:
    """How many things in a text no writer would have put there."""
    padded = f" {text} "
    faults = sum(
        _is_misplaced(before, char, after)
        for before, char, after in zip(padded, text, padded[2:], strict=False)
        if not char.isascii()
    )
    words = Counter(re.findall(r"[^\W\d_]+", text))
    faults += sum(_word_faults(word) * count for word, count in words.items() if not word.isascii())
    # Turkish and Baltic letters, misread, come out as Icelandic ones among letters that are not.
    letters = {char for char in text.lower() if char.isalpha() and not char.isascii()}
    faults += bool(letters & set("ðþ") and letters - set(_ICELANDIC + "øºª"))
    return faults - 0.5 * bool(_PRICE.search(text))


def _is_misplaced(before: str, char: str, after: str) -> bool:
    category = unicodedata.category(char)
    if char in _COMMON_SIGNS:
        if before.isalpha() and after.isalpha():
            return char not in _INSIDE_WORDS
        if before.isalpha():
            return char not in _AFTER_WORDS
        if after.isalpha():
            return char not in _BEFORE_WORDS and char != "µ"
        return not after.isascii() and after not in _COMMON_SIGNS
    if category.startswith("M"):
        return not (before.isalpha() or unicodedata.category(before).startswith("M"))
    if "\u3000" <= char <= "\u3020" or "\uff01" <= char <= "\uff5e" or char in "・￥":
        return False
    if not category.startswith("L"):
        is_rule = "\u2500" <= char <= "\u259f" and char in (before, after)
        return not is_rule
    if _script(char) in _EAST_ASIAN:
        return not _is_everyday(char)
    return _script(char) in ("MODIFIER", "CARON", "HALFWIDTH") or char == "ƒ"


def _word_faults(word: str) -> int:
    letters = [char for char in word if char not in _COMMON_SIGNS]
    scripts = {_script(char) for char in letters} - {"FULLWIDTH"}
    if scripts & set(_EAST_ASIAN):
        # These scripts run into Latin words, but one character inside a word is an accent misread.
        return len(re.findall(r"(?<=[A-Za-z])[^A-Za-z](?![^A-Za-z])|^[^A-Za-z][a-z]", word))
    if len(scripts) > 1:
        return 2
    faults = sum(
        a.islower() and b.isupper() and not (a + b).isascii() for a, b in pairwise(letters)
    )
    if scripts != {"LATIN"}:
        return faults + (len(letters) == 1)
    accented = [char if char == "İ" else char.lower() for char in letters if not char.isascii()]
    faults += not any(set(accented) <= set(alphabet) for alphabet in _ALPHABETS)
    faults += len(accented) == len(letters) and word.lower() not in ("à", "è", "é", "å", "í", "á")
    return faults + (len(accented) > 3 and len(accented) > 0.7 * len(letters))


@cache
def _script(char: str) -> str:
    name = unicodedata.name(char, "?").split()[0]
    return _FAMILIES.get(name, name)


def _is_everyday(char: str) -> bool:
    """Whether a character is in the first, frequent level of a national character set."""
    levels = (("gb2312", 0xD7), ("euc_jp", 0xCF), ("euc_kr", 0xC8), ("big5", 0xC6))
    codes = ((char.encode(name, "ignore"), last) for name, last in levels)
    return any(len(code) == 2 and 0xA1 <= code[0] <= last for code, last in codes)
