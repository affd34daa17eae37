"""Labels on the command line: listing a file's, and reading those that the user types."""

import shlex
from typing import Literal

from anndata import AnnData

from sccs_ext._analysis.fit.find_labels import label_columns
from sccs_ext._exceptions import Refusal

_MAX_LISTED = 100


def listing(adata: AnnData) -> str:
    """List each column's labels with their numbers of cells, quoted as the shell needs them."""
    lines = []
    for name, labels in label_columns(adata).items():
        counts = labels.remove_unused_categories().value_counts()
        lines.append(f"{name}: {len(counts):,} labels")
        if len(counts) <= _MAX_LISTED:
            lines += [f"{count:>10,}  {shlex.quote(label)}" for label, count in counts.items()]
    if not lines:
        raise Refusal("label_unknown", "No column of this file holds labels. Annotate the cells first.")
    return "\n".join([*lines, "Name the starting cells with --root, and two or more fates with --fates."])


def read_fates(adata: AnnData, words: list[str]) -> dict[str, list[str]]:
    """Give each fate's labels. Plus signs join labels, except in a word that is a label itself, as "CD4+" is."""
    known = {label for labels in label_columns(adata).values() for label in labels.categories}
    return {word: word.split("+") if word not in known and set(word.split("+")) <= known else [word] for word in words}


def read_shares(words: list[str] | None, fates: list[str]) -> Literal["ignore"] | dict[str, float] | None:
    """Turn the words of `--fate-shares` into the fit's argument."""
    if words is None:
        return None
    if words == ["ignore"]:
        return "ignore"
    try:
        return dict(zip(fates, map(float, words), strict=True))
    except ValueError:
        raise Refusal("argument_invalid", "`fate_shares` takes 'ignore', or one number for each fate.") from None
