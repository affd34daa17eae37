"""The tree of decisions in a sentence."""

from sccs_ext._analysis.decisions.find import MIN_SUPPORT
from sccs_ext._analysis.decisions.splits import stored_splits
from sccs_ext._core.decisions.splits import Split
from sccs_ext._display.verdict import doubted_fates
from sccs_ext._store.fit import Fit
from sccs_ext._utils.findings import in_words, listed

_REFITS = "repeats with resampled cells"


def tree_sentence(fit: Fit) -> str:
    """Which fates part first, which after that, and whose place is in doubt."""
    return f"{_order_of_splits(fit)} {doubt_sentence(fit)}".strip()


def doubt_sentence(fit: Fit) -> str:
    """Names the fates that failed the fit's check, if any. Refits repeat the fit's errors, so support misses them."""
    doubted = doubted_fates(fit)
    if not doubted or len(fit.fates) == 2:
        return ""
    return f"The fit's check did not pass for {listed(doubted)}, so the tree may be wrong there, however stable it is."


def _order_of_splits(fit: Fit) -> str:
    record = fit.result("decisions")
    tree = stored_splits(fit, record)
    is_given = record["params"]["tree"] == "given"
    if len(tree) == 1 and len(tree[0]) > 2:
        if is_given:
            return "In the given tree all fates part at one point."
        return "All fates part at one point, or these data cannot tell in which order they do."
    opening = "In the given tree, cells" if is_given else "Cells"
    if len(tree) == 1:
        return f"{opening} make one choice, {_choice(tree[0], fit.fates)}."
    # Splits on different branches are in no order here; the table's `precedes` says which is known to be earlier.
    sentences = [f"{opening} first choose {_choice(tree[0], fit.fates)}."]
    sentences += [f"Later they choose {_choice(split, fit.fates)}." for split in tree[1:]]
    if not is_given and any(len(split) > 2 for split in tree):
        sentences.append("Where more than two paths part, these data cannot tell whether one leaves sooner.")
    support = record["table"]["support"].min()
    if support < MIN_SUPPORT:
        sentences.append(f"The data do not support this tree: one grouping held in only {support:.0%} of {_REFITS}.")
    else:
        share = "all" if support == 1 else f"at least {support:.0%} of"
        sentences.append(f"This grouping of the fates held in {share} {_REFITS}.")
    return " ".join(sentences)


def _choice(split: Split, fates: list[str]) -> str:
    """Name the single fates first, so that it is plain where each shared path's list begins."""
    branches = [[fates[fate] for fate in branch] for branch in sorted(split, key=len)]
    names = [own[0] if len(own) == 1 else f"a shared path to {in_words(own, 'or')}" for own in branches]
    return f"{'between' if len(names) == 2 else 'among'} {in_words(names)}"
