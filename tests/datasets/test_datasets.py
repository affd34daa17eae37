import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import SIMULATED, shared, snapshot

import sccs_ext as sccs


def test_furcation_is_seeded_and_shaped_like_scvelos_graph():
    adata = sccs.datasets.furcation(10_000, n_vars=0)
    positive = adata.uns["velocity_graph"]
    negative = adata.uns["velocity_graph_neg"]
    assert 200 < (positive.nnz + negative.nnz) / 10_000 < 400
    near = adata.obsp["distances"].sign()
    assert set((positive[7] + negative[7]).indices) == set((near[7] + near[7] @ near).indices) - {7}
    assert abs(np.corrcoef(np.arange(10_000), adata.obs["latent_time"])[0, 1]) < 0.05
    assert (
        snapshot(sccs.datasets.furcation(100))
        == snapshot(sccs.datasets.furcation(100))
        != snapshot(sccs.datasets.furcation(100, rng=1))
    )


@pytest.mark.parametrize(
    ("course", "backward"),
    [("forward", (0, 0.1)), ("retrograde", (0.65, 1)), ("turning", (0.2, 0.6)), ("looping", (0.2, 0.6))],
)
@pytest.mark.parametrize("model", ["auto", "original"])
def test_cfa_keeps_the_identity_while_sof_shows_the_direction(course, backward, model):
    adata = sccs.datasets.furcation(3000, courses={"B": course}, n_vars=0)
    sccs.tl.future_fate(adata, **SIMULATED, model=model)
    cells = sccs.get.cells(adata).query("segment == 'B'")
    cells = cells[cells["ordering"] < cells["ordering"].quantile(0.9)]
    assert cells["cfa_B"].notna().all() and cells["cfa_B"].mean() > 0.85
    assert (cells["sof"].mean() < 0) == (course == "retrograde")
    assert backward[0] <= (cells["sof"] < 0).mean() <= backward[1]
    assert ("fate_flux_backward" in set(sccs.get.findings(adata)["code"])) == (course == "retrograde")


def test_designs():
    adata = sccs.datasets.furcation(
        6000, conditions=2, replicates=[2, 3], effect=np.log(4), effect_on="abundance", replicate_sd=0, n_neighbors=2
    )
    fates = adata.obs.query("clusters != 'Root'")
    assert list((fates["clusters"] == "A").groupby(fates["condition"], observed=True).mean()) == pytest.approx(
        [1 / 3, 2 / 3], abs=0.03
    )
    assert list(adata.obs.groupby("condition", observed=True)["replicate"].nunique()) == [2, 3]


@pytest.mark.parametrize(
    "options", [{"n_obs": 10**7}, {"effect": 1}, {"courses": {"Z": "turning"}}, {"fates": ["A", "Root"]}]
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sccs.datasets.furcation(**options)


def test_cycle():
    adata = sccs.datasets.cycle(gap=0.25)
    now, later = (adata.obsm[name][:, :2] @ [1, 1j] for name in ("current", "projected"))
    assert adata.obs["angle"].min() > np.pi / 2 and np.angle(later / now) == pytest.approx(0.3)
    assert (
        adata.obs.query("side == 'after'")["angle"].max() < 2 < 5.9 < adata.obs.query("side == 'before'")["angle"].min()
    )


def test_pancreas(monkeypatch, tmp_path):
    monkeypatch.setenv("SCCS_PANCREAS", str(shared("data/pancreas_counts.h5ad")))
    assert sccs.datasets.pancreas().shape == (3696, 2000)
    with pytest.raises(FileNotFoundError, match="SCCS_PANCREAS"):
        sccs.datasets.pancreas(tmp_path / "absent.h5ad")
    monkeypatch.delenv("SCCS_PANCREAS")
    monkeypatch.setattr("scvelo.datasets.pancreas", lambda: "from scVelo")
    assert sccs.datasets.pancreas() == "from scVelo"


def test_lineages_take_their_fates_as_often_as_their_true_probabilities_say():
    adata = sccs.datasets.lineages(2500, shares=(3, 1), n_vars=40, n_paths=20)
    labels = adata.obs["clusters"]
    truth = adata.obsm["true_probability"]
    assert truth["A"].mean() == pytest.approx(0.75, abs=0.04)
    assert (labels == "A").sum() / (labels != "Root").sum() == pytest.approx(0.75, abs=0.06)
    assert (truth["A"][labels == "A"] == 1).all()
    assert truth["A"][labels == "Root"].between(0.1, 0.9).mean() > 0.3
    late = adata[:, (adata.var["kind"] == "late") & (adata.var["fate"] == "B")].X.toarray().mean(axis=1)
    assert late[labels == "B"].mean() > 1.5 * late[labels == "A"].mean()
    assert (adata.layers["spliced"] + adata.layers["unspliced"]).sum() / adata.n_obs == pytest.approx(1500, rel=0.1)


def test_scanpys_clusters_of_paul15_become_cell_types(monkeypatch):
    clusters = ["1Ery", "7MEP", "10GMP", "11DC", "14Mo", "19Lymph"]
    downloaded = ad.AnnData(obs=pd.DataFrame({"paul15_clusters": pd.Categorical(clusters)}, index=clusters))
    monkeypatch.delenv("SCCS_PAUL15", raising=False)
    monkeypatch.setattr("scanpy.datasets.paul15", lambda: downloaded)
    assert list(sccs.datasets.paul15().obs["celltype"]) == [
        "Erythrocyte",
        "Multipotent progenitors",
        "GMP",
        "Monocytes",
    ]
