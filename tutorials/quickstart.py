"""The main job on simulated cells, offline. It writes the star and the report into ./sccs_report."""

import sccs_ext as sccs

adata = sccs.datasets.furcation()
root = "Root"
fates = ["A", "B", "C"]

print(sccs.pp.preflight(adata, root=root, fates=fates))
sccs.tl.future_fate(adata, root=root, fates=fates)
sccs.tl.sensitivity(adata)

page = sccs.report(adata, "sccs_report")
print(f"\nThe star: {page.parent / 'figures' / 'star.pdf'}\nThe report: {page}")
print(f"The explorer: {page.parent / 'explore.html'}")
