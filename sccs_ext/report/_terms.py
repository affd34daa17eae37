"""Text for readers who do not know our terms: abbreviations are replaced or defined, and code is set apart."""

import re
from collections.abc import Iterable

from markupsafe import Markup

from sccs_ext._store.metrics import METRICS

_PLAIN = {metric.short: metric.plain.lower() for metric in METRICS.values() if metric.short.isupper()} | {
    "Root CFA": "The root's fate probability",
    "Root DFR": "The root's chance of reaching a fate",
    "root CFA": "fate probability",
    "CFA": "fate probability",
    "NaN": "undefined",
    "flux": "movement",
    "anchors": "end-point cells",
}
_DEFINITIONS = {
    "CFA": "the share of a cell's walks into the fates that end in a given one",
    "DFR": "the share of a cell's walks that reach a fate",
    "FFS": "one minus the normalised entropy of a cell's fate probabilities",
    "RC": "the share of walks that reach a fate, times one minus the normalised entropy of those fates",
    "UFP": "the share of a cell's walks that reach no outcome",
    "SOF": "the expected change of the ordering in one step along the velocity",
}
_HEADINGS = {
    "ci_low": "interval from",
    "ci_high": "interval to",
    "pvalue": "p",
    "padj": "adjusted p",
    "log2fc": "log2 fold change",
    "detected": "share of cells with it",
    "q05": "5th percentile",
    "q95": "95th percentile",
    "sof": "forward movement",
}
_FIRST_SENTENCE = re.compile(r"^(?:\B'[^']*'|(?!\. ).)*")  # a quoted label may hold a full stop


def plain(text: str, labels: Iterable[str] = ()) -> str:
    """The text with plain words for our terms. The user's `labels`, and code, stay as they are."""
    return _terms(_PLAIN, labels).sub(lambda found: _PLAIN[found["term"]] if found["term"] else found[0], text)


def defined(text: str, labels: Iterable[str] = ()) -> str:
    """The text with each abbreviation spelt out and defined at its first use."""
    waiting = dict(_DEFINITIONS)

    def define(found: re.Match[str]) -> str:
        term = found["term"]
        return f"{METRICS[term.lower()].title} ({term}, {waiting.pop(term)})" if term in waiting else found[0]

    return _terms(_DEFINITIONS, labels).sub(define, text)


def _terms(terms: Iterable[str], labels: Iterable[str]) -> re.Pattern[str]:
    """Matches a term as the group `term`, unless it is part of code or of a label."""
    word = rf"\b(?P<term>{'|'.join(terms)})\b"
    kept = sorted((label for label in labels if re.search(word, label)), key=len, reverse=True)
    return re.compile("|".join([*map(re.escape, kept), "`[^`]*`", word]))


def heading(column: str) -> str:
    """Give a column's name in words. The files keep the names of `get`."""
    return _HEADINGS.get(column, column.removeprefix("n_").replace("_", " "))


def first_sentence(message: str) -> str:
    """Take a finding's first sentence, which leaves out its remedy."""
    return _FIRST_SENTENCE.findall(message)[0].removesuffix(".") + "."


def percent(share: float) -> str:
    """A whole percentage. Nearly none or nearly all is not rounded to what would read as never or always."""
    if 1e-9 < share <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def prose(text: object, labels: Iterable[str]) -> Markup:
    """Escaped text, in which what stands between backticks is code. A backtick in one of `labels` is only text."""
    own = sorted(set(labels) - {"`"}, key=len, reverse=True)
    kept = "".join(f"{re.escape(label)}|" for label in own)
    pieces = re.split(f"({kept}`(?:{kept}[^`])+`)", str(text))
    return Markup().join(
        Markup("<code>{}</code>").format(piece[1:-1]) if place % 2 and piece not in own else piece
        for place, piece in enumerate(pieces)
    )
