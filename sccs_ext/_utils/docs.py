"""Parts of docstrings that several public functions share, in the manner of scanpy's `_doc_params`."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterable
from typing import TypeVar

Function = TypeVar("Function", bound=Callable[..., object])

# Each text is a whole entry of a Parameters section. Texts that only one feature needs stay with that feature.
COMMON = {
    "key": """
        key
            The ``key_added`` of the fit, or of whichever result is read.
        """,
    "result": """
        result
            The ``key_added`` of the tool's result, if it was given one.
        """,
    "key_added": """
        key_added
            A name for this result, to keep it beside others of this tool. Pass it as `result` to the tables and plots.
            Any columns then start with that name. By default it takes the tool's name.
            An earlier result of the same name is replaced.
        """,
    "copy": """
        copy
            Write to a copy and return it.
        """,
    "n_jobs": """
        n_jobs
            Number of joblib workers. No result depends on it.
        """,
    "confidence": """
        confidence
            Level of the intervals.
        """,
    "layer": """
        layer, use_raw
            Where to read expression, as in scanpy.
        """,
    "population": """
        population
            Other cells than the root: fates, labels, cell names, a mask, ``"selected"`` or ``"all"``.
        """,
    "fate": """
        fate
            Only this fate, or these.
        """,
}
# Calls that belong together, and name each other under See Also.
FAMILIES = (
    "pp.preflight tl.future_fate get.summary get.cells pl.fate_map pl.star pl.validation",
    "get.validation pl.validation tl.sensitivity",
    "get.ordering pl.ordering pp.ordering",
    "get.anchors pl.anchors pl.fate_map",
    "get.composition pl.composition get.simplex pl.simplex pl.heatmap pl.reach_specificity",
    "get.flow pl.flow tl.trace get.clones pl.clones",
    "get.trends get.trend_curves pl.trends tl.gene_trends",
    "tl.instantaneous get.rose pl.rose get.branch_velocity pl.branch_velocity get.velocity_grid pl.velocity_grid",
    "tl.future_fate tl.transfer",
)
# The same for a tool and the tables and plots that read its result.
TOOL_FAMILIES = (
    "tl.sensitivity get.sensitivity get.conclusions pl.sensitivity",
    "tl.decisions get.decisions pl.decisions",
    "tl.fate_genes get.genes pl.genes",
    "tl.fate_markers get.markers pl.markers",
    "tl.enrichment get.enrichment pl.enrichment",
    "tl.gene_trends get.gene_trends get.trend_partings get.trend_differences pl.cascade pl.trend_clusters",
    "tl.compare_conditions get.comparison get.causes pl.causes pl.effects pl.posthoc get.divergence pl.divergence",
    "tl.compare_conditions get.replicates pl.replicates pl.condition_heatmap pl.condition_stars",
    "tl.compare_conditions get.condition_trends pl.condition_trends",
    "tl.screen get.screen pl.screen",
    "tl.fate_uncertainty get.uncertainty pl.intervals",
    "tl.state_assignment get.state_assignment pl.state_assignment get.ambiguity pl.uncertainty",
    "tl.competing_rates get.rates get.incidence pl.rates",
    "tl.calibration get.calibration get.reliability pl.calibration",
    "tl.veloviz get.veloviz pl.veloviz",
    "tl.veloviz_sweep get.veloviz_sweep pl.veloviz_sweep",
)
# The first lines of the examples that several functions have in common.
_EXAMPLES = {
    "example_fit": """
        >>> import sccs_ext as sccs
        >>> adata = sccs.datasets.furcation(600)
        >>> sccs.tl.future_fate(adata, root="Root", fates=["A", "B", "C"])
        """,
    "example_genes": """
        >>> import sccs_ext as sccs
        >>> adata = sccs.datasets.furcation(600, n_vars=20)
        >>> sccs.tl.future_fate(adata, "Root", ["A", "B", "C"])
        """,
    "example_conditions": """
        >>> import sccs_ext as sccs
        >>> adata = sccs.datasets.furcation(1500, conditions=["WT", "KO"], effect=3)
        >>> sccs.tl.future_fate(adata, root="Root", fates=["A", "B", "C"])
        >>> sccs.tl.compare_conditions(adata, "condition", "replicate")
        """,
    "example_retrograde": """
        >>> import sccs_ext as sccs
        >>> adata = sccs.datasets.furcation(600, courses={"C": "retrograde"})
        >>> sccs.tl.future_fate(adata, root="Root", fates=["A", "B", "C"])
        """,
    "example_screen": """
        >>> import sccs_ext as sccs
        >>> genes = {"NT": 0, "Arx": -2, "Sox9": 0, "Pax4": 2}
        >>> adata = sccs.datasets.furcation(2400, conditions=[*genes], effect=[*genes.values()], effect_on="abundance")
        >>> sccs.tl.future_fate(adata, root="Root", fates=["A", "B", "C"])
        >>> sccs.tl.screen(adata, "condition", control="NT", guide="replicate")
        """,
    "example_rates": """
        >>> import numpy as np
        >>> import sccs_ext as sccs
        >>> adata = sccs.datasets.furcation(500)
        >>> waits = np.random.default_rng(0).exponential([2, 6], size=(500, 2))
        >>> adata.obs["days"] = waits.min(axis=1)
        >>> adata.obs["seen"] = np.array(["A", "B"])[waits.argmin(axis=1)]
        >>> sccs.tl.competing_rates(adata, duration="days", outcome="seen")
        """,
    "example_calibration": """
        >>> import numpy as np
        >>> import sccs_ext as sccs
        >>> adata = sccs.datasets.furcation(500)
        >>> rng = np.random.default_rng(0)
        >>> adata.obs["guess"] = rng.random(500)
        >>> adata.obs["seen"] = np.where(rng.random(500) < adata.obs["guess"], "A", "B")
        >>> sccs.tl.calibration(adata, observed="seen", predicted="guess", fate="A")
        """,
    "example_decisions": """
        >>> import scanpy as sc
        >>> import sccs_ext as sccs
        >>> adata = sccs.datasets.switches(1000, tree=[["A", "B"], "C"], n_vars=100)
        >>> sc.pp.normalize_total(adata)
        >>> sc.pp.log1p(adata)
        >>> sc.pp.pca(adata, 15)
        >>> sc.pp.neighbors(adata, transformer="sklearn")
        >>> sccs.tl.future_fate(adata, "Root", ["A", "B", "C"], groupby="clusters", model="ordering")
        >>> sccs.tl.decisions(adata)
        """,
}

_PLACEHOLDER = re.compile(r"^\{(\w+)\}$", re.MULTILINE)
_SECTION = re.compile(r"\n+(\w[\w ]+)\n-{3,}\n")
_SECTIONS = ("Parameters", "Returns", "See Also", "Notes", "References", "Examples")


def doc_params(**texts: str) -> Callable[[Function], Function]:
    """Replace each line ``{name}`` of a docstring by the text of that name, from `texts` or else from this module.

    Braces anywhere else are left alone, so that ``obs[f"{key}_dfr"]`` needs no escaping.
    """
    known = COMMON | _EXAMPLES | texts

    def fill(function: Function) -> Function:
        docstring = inspect.cleandoc(function.__doc__ or "")
        function.__doc__ = _PLACEHOLDER.sub(lambda match: textwrap.dedent(known[match[1]]).strip(), docstring)
        return function

    return fill


def fill_docstrings(functions: Iterable[Callable[..., object]], **texts: str) -> None:
    """Complete the public functions' docstrings with each shared parameter that they leave out, and with See Also.

    `texts` holds further parameters, or sections, that all these functions share.
    """
    for function in map(doc_params(), functions):
        name = f"{function.__module__.split('.')[1]}.{function.__name__}"
        summary, *parts = _SECTION.split(function.__doc__ or "")
        sections = texts | dict(zip(parts[::2], parts[1::2], strict=True))
        own = sections.get("Parameters", "")
        described = re.findall(r"\w+", " ".join(re.findall(r"^\w.*", own, re.MULTILINE)))
        shared = COMMON | texts | {"adata": _data_for(name)}
        left_out = [shared[each] for each in inspect.signature(function).parameters if each not in described]
        entries = [textwrap.dedent(text).strip() for text in left_out]
        entries.insert("adata" not in described, own)
        sections["Parameters"] = "\n".join(filter(None, entries))
        families = [family.split() for family in (*FAMILIES, *TOOL_FAMILIES) if name in family.split()]
        related = dict.fromkeys(other for family in families for other in family if other != name)
        sections["See Also"] = ", ".join(f"sccs_ext.{other}" for other in related)
        written = [f"{title}\n{'-' * len(title)}\n{sections[title]}" for title in _SECTIONS if sections.get(title)]
        function.__doc__ = "\n\n".join([summary, *written])


def _data_for(name: str) -> str:
    tool = next((family.split()[0] for family in TOOL_FAMILIES if name in family.split()[1:]), None)
    return f"adata\n    Data after :func:`~sccs_ext.{tool}`." if tool else "adata\n    Data with a fit."
