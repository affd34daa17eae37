"""The default model on every data set with a truth, each beside the last release. Run it before a model changes.

Usage: python benchmarks/scorecard.py [--page] [--release] [part ...], with the parts in `PARTS`.

`--page` runs every part, and writes today's scores into docs/accuracy.md. `--release` records them as those of the
last release.
"""

import argparse
import json
import re
import time
from pathlib import Path

import common
import courses
import known_fates
import numpy as np
import pandas as pd
from common import PANCREAS

import sccs_ext as sccs

RELEASED = Path(__file__).with_name("scorecard_released.json")
PAGE = Path(__file__).parents[1] / "docs/accuracy.md"
LARGEST_LOSS = 0.06
PAUL = {
    "root": ["Multipotent progenitors", "GMP"],
    "fates": ["Erythrocyte", "Megakaryocytes", "Basophils", "Monocytes", "Neutrophils"],
}


def fitted(adata, root, fates, **options):
    """Each cell's CFA, with the velocity if there is one; NaN if the data are refused."""
    if "velocity_graph" not in adata.uns and "time" not in options:
        options["model"] = "ordering"
    try:
        with common.quiet():
            sccs.tl.future_fate(adata, root, fates, groupby="clusters", **options)
    except sccs.Refusal:
        return pd.DataFrame(np.nan, adata.obs_names, fates)
    return adata.obsm["sccs_cfa"]


def score(adata, **options):
    return known_fates.score(adata, fitted(adata, *known_fates.root_and_fates(adata), **options).to_numpy())


def root_shares(adata, root, fates, **options):
    return fitted(adata, root, fates, **options)[adata.obs["clusters"].isin(root)].mean()


def files_with_a_truth():
    for path in sorted(common.DATA.glob("*.h5ad")):
        adata = known_fates.read(path.stem)
        if {"truth", "true_probability"} & set(adata.obsm):
            yield f"`{path.stem}`", adata
    for seed in range(2):
        yield f"`larry_cells`, sample {seed + 1}", known_fates.larry_sample(seed)


def files():
    for name, adata in files_with_a_truth():
        yield name, score(adata)


def files_with_days():
    for name, adata in files_with_a_truth():
        if "day" in adata.obs:
            yield name, score(adata, time="day")


def one_fork():
    for name in known_fates.TUNING:
        yield name, score(known_fates.simulation(name))


def switches():
    for name in known_fates.SWITCHES:
        yield name, score(known_fates.switches(name))


def simulated_courses():
    for name in [*courses.COURSES, courses.NESTED, *courses.UNEVEN]:
        yield name, score(courses.course(name), time="day")


def shares():
    """Figures of the root as a whole. No single value is right for them, so they have no mean."""
    paul = root_shares(known_fates.paul(), **PAUL)
    yield "Paul 2015: Monocytes, which are 25% of the fate cells", paul["Monocytes"]
    yield "Paul 2015: Megakaryocytes, which are 3%", paul["Megakaryocytes"]
    beta = [root_shares(with_a_later_start(fate), **PANCREAS)["Beta"] for fate in ("Beta", None, "Alpha")]
    yield "Pancreas: Beta, which is 46%", beta[1]
    yield "Its spread, when the earlier half of Alpha or of Beta has another label", np.ptp(beta)
    blastocysts = known_fates.read("blastocysts")
    yield "`blastocysts`: epiblast, about 40%", root_shares(blastocysts, ["DP"], ["EPI", "PRE"])["EPI"]


def with_a_later_start(fate):
    adata = known_fates.read("pancreas_velocity")
    labels = adata.obs["clusters"].astype(str)
    early = adata.obs["dpt_pseudotime"].groupby(labels).rank(pct=True) <= 0.5
    adata.obs["clusters"] = pd.Categorical(labels.mask(early & (labels == fate), f"early {fate}"))
    return adata


PARTS = {
    "files": ("Public data, as snapshots", files),
    "days": ("Public data, with `time=`", files_with_days),
    "fork": ("Simulated, one fork", one_fork),
    "switches": ("Simulated, nested switches", switches),
    "courses": ("Simulated, with `time=`", simulated_courses),
    "shares": ("The root's share", shares),
}


def table(part, now, released):
    """One part's table, in Markdown. A loss beyond the limit is in bold."""
    both = pd.DataFrame({"now": now, "released": pd.Series(released, dtype=float)}).loc[list(now)]
    if part != "shares":
        both.loc["**Mean**"] = both.mean(skipna=False)
    lines = [f"| {PARTS[part][0]} | Now | Last release | Change |", "|---|---|---|---|"]
    for name, (new, old) in both.iterrows():
        mark = "**" * (part != "shares" and not new - old >= -LARGEST_LOSS)
        lines.append(f"| {name} | {new:z.2f} | {old:z.2f} | {mark}{new - old:+z.2f}{mark} |".replace("nan", "refused"))
    return "\n".join(lines)


def page_tables(scores):
    """The manual's tables, in Markdown: every public file, each kind of simulation in one row, and the shares."""
    public = pd.DataFrame({"snapshot": scores["files"], "days": scores["days"]})
    lines = ["| Public data | As a snapshot | With `time=` |", "|---|---|---|"]
    for name, (snapshot, days) in public.iterrows():
        lines.append(f"| {name} | {snapshot:z.2f} | {days:z.2f} |".replace(" nan |", " |"))
    lines += ["", "| Data | Runs | Mean | Worst |", "|---|---|---|---|"]
    for part in ("fork", "switches", "courses"):
        skill = pd.Series(scores[part])
        worst = f"{skill.min():z.2f} ({skill.idxmin()})"
        lines.append(f"| {PARTS[part][0]} | {len(skill)} | {skill.mean(skipna=False):z.2f} | {worst} |")
    lines += ["", "| Data and fate | The root's share |", "|---|---|"]
    lines += [f"| {name} | {share:.2f} |" for name, share in scores["shares"].items()]
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part")
    parser.add_argument("--page", action="store_true")
    parser.add_argument("--release", action="store_true")
    arguments = parser.parse_args()
    start = time.perf_counter()
    released = json.loads(RELEASED.read_text())
    scores = {}
    for part in PARTS if arguments.page else arguments.parts or PARTS:
        scores[part] = {name: round(float(value), 3) for name, value in PARTS[part][1]()}
        print(table(part, scores[part], released.get(part, {})), end="\n\n", flush=True)
    if arguments.release:
        RELEASED.write_text(json.dumps(released | scores, indent=1) + "\n")
    if arguments.page:
        page = PAGE.read_text(encoding="utf-8")
        page = re.sub(r"\| Public data \| As a snapshot .*?(?=\n\n## )", page_tables(scores), page, flags=re.DOTALL)
        PAGE.write_text(page, encoding="utf-8")
    print(f"{time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
