"""Parts of docstrings that several public functions share, in the manner of scanpy's `_doc_params`."""

import inspect
import re
from collections.abc import Callable, Iterable

# The parameters that mean the same wherever a docstring does not describe them itself.
PARAMETERS = {
    "key": "The ``key_added`` of the fit, or of whichever result is read.",
    "result": "The ``key_added`` of the tool's result, if it was given one.",
    "key_added": (
        "A name for this result, to keep it beside others of this tool. Pass it as `result` to the tables and plots. "
        "Any columns then start with that name. By default it takes the tool's name. An earlier result of the same "
        "name is replaced."
    ),
    "copy": "Write to a copy and return it.",
    "rng": "Seed or generator for whatever is drawn at random.",
    "n_jobs": "Number of joblib workers. No result depends on it.",
    "confidence": "Level of the intervals.",
    "neighbors_key": "The ``key_added`` that :func:`scanpy.pp.neighbors` was given, if any.",
    "layer": "The layer of expression to read. By default `raw`, or else `X`, as in scanpy.",
    "use_raw": "Whether to read `raw`, as in scanpy.",
    "gene_symbols": "The `var` column whose names the genes are to have.",
    "population": 'Other cells than the root: fates, labels, cell names, a mask, ``"selected"`` or ``"all"``.',
    "fate": "Only this fate, or these.",
    "n": "Only the first so many of each fate.",
    "metrics": "Only these metrics, by any of their names.",
    "features": "Metrics, numeric `obs` columns or genes. By default CFA (or affinity).",
    "day": 'If clones were judged by day: the one to show, or ``"all"``. By default the first, which is the fair test.',
    "basis": "The embedding in `obsm`, with or without its ``X_``.",
    "ax": (
        "Axes to draw on, one for each panel. By default a new figure is made. In axes as small as 2 inches, text and "
        "marks are scaled, long names are shortened, and of labels that would still touch only some are shown."
    ),
    "show": "Show the figure. By default it is shown if no `ax` is given and ``scanpy.settings.autoshow`` is on.",
    "return_fig": "Return the figure, without showing it.",
    "caption": "Write the note under the figure, if it has one. Turn it off for a paper.",
    "color": "A metric, `obs` column or gene.",
    "ncols": "Panels in a row.",
    "fit_key": "The fit whose metrics `color` may name.",
    "contrasts": (
        "Names from the table's ``contrast`` column. By default all, but of the pairs only those with the reference."
    ),
}
_PLOT_RETURNS = "Figure, Axes, list of Axes or None\n    The figure if `return_fig`; else the axes, or None if shown."
# Calls that belong together, and name each other under See Also.
FAMILIES = (
    "pp.preflight tl.future_fate get.summary get.cells pl.fate_map pl.star pl.validation",
    "get.validation pl.validation tl.sensitivity",
    "get.ordering pl.ordering pp.ordering",
    "get.anchors pl.anchors pl.fate_map get.velocity_field",
    "get.composition pl.composition get.simplex pl.simplex pl.heatmap pl.reach_specificity",
    "get.flow pl.flow tl.trace get.clones pl.clones",
    "get.trends get.trend_curves pl.trends tl.gene_trends",
    "tl.instantaneous get.rose pl.rose get.branch_velocity pl.branch_velocity get.velocity_grid pl.velocity_grid",
    "tl.future_fate tl.transfer",
    "tl.future_fate pp.velocity_graph pp.transition_matrix get.findings get.provenance",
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

_PLACEHOLDER = re.compile(r"^\{(example_\w+)\}$", re.MULTILINE)
_HEADING = re.compile(r"\n+(\w[\w ]+)\n-{3,}\n")
_ENTRY = re.compile(r"^\**(\w[\w, ]*)\n(?: .*\n?)+", re.MULTILINE)
_SECTIONS = ("Parameters", "Returns", "See Also", "Notes", "References", "Examples")


def fill_docstrings(functions: Iterable[Callable[..., object]]) -> None:
    """Complete the public functions' docstrings with the shared parameters, See Also and examples."""
    for function in functions:
        name = f"{function.__module__.split('.')[1]}.{function.__name__}"
        text = inspect.cleandoc(function.__doc__ or "")
        summary, *parts = _HEADING.split(_PLACEHOLDER.sub(lambda match: inspect.cleandoc(_EXAMPLES[match[1]]), text))
        sections = {"Returns": _PLOT_RETURNS} | dict(zip(parts[::2], parts[1::2], strict=True))
        sections["Parameters"] = _parameters(name, function, own=sections.get("Parameters", ""))
        families = [family.split() for family in (*FAMILIES, *TOOL_FAMILIES) if name in family.split()]
        related = dict.fromkeys(other for family in families for other in family if other != name)
        sections["See Also"] = ", ".join(f"sccs_ext.{other}" for other in related)
        written = [f"{title}\n{'-' * len(title)}\n{sections[title]}" for title in _SECTIONS if sections.get(title)]
        function.__doc__ = "\n\n".join([summary, *written])


def _parameters(name: str, function: Callable[..., object], *, own: str) -> str:
    """Describe every parameter in the signature's order, in the function's `own` words or else in the shared ones."""
    tool = next((family.split()[0] for family in TOOL_FAMILIES if name in family.split()[1:]), None)
    shared = PARAMETERS | {"adata": f"Data after :func:`~sccs_ext.{tool}`." if tool else "Data with a fit."}
    entries = {each: f"{each}\n    {text}" for each, text in shared.items()}
    entries |= {each: entry[0].rstrip() for entry in _ENTRY.finditer(own) for each in entry[1].split(", ")}
    return "\n".join(dict.fromkeys(entries[each] for each in inspect.signature(function).parameters if each in entries))
