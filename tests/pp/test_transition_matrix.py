import anndata as ad
import numpy as np
import pytest
import scvelo as scv
from helpers import ORIGINAL, refuses, shared, shuffled
from scipy import sparse

import sccs_ext as sccs


@pytest.mark.parametrize("options", [{}, {"scale": 3}, {"self_transitions": False}])
@pytest.mark.parametrize("negative", [True, False])
def test_equals_scvelo(pancreas, options, negative):
    if not negative:
        del pancreas.uns["velocity_graph_neg"]
    sccs.pp.transition_matrix(pancreas, **options)
    ours = pancreas.obsp["sccs_transition"]
    theirs = scv.utils.get_transition_matrix(pancreas, **options)
    assert abs(ours - theirs - sparse.diags(1.0 * (theirs.getnnz(axis=1) == 0))).max() < 1e-6
    assert np.asarray(ours.sum(axis=1)) == pytest.approx(1, abs=1e-13)


@pytest.mark.parametrize("name", ["dentate_2020_graph_in_uns", "dentate_2021_graph_in_obsp"])
def test_old_files(name):
    adata = ad.read_h5ad(shared(f"data/{name}.h5ad"))
    ours = sccs.pp.transition_matrix(adata, copy=True).obsp["sccs_transition"]
    adata.uns.update({key: adata.obsp[key] for key in adata.obsp if key.startswith("velocity_graph")})
    assert abs(ours - scv.utils.get_transition_matrix(adata)).max() < 1e-6


def test_follows_the_cells(original_fit):
    expected = sccs.get.cells(original_fit)
    sccs.pp.transition_matrix(original_fit)
    moved = shuffled(original_fit)
    sccs.tl.future_fate(moved, **ORIGINAL, transition="sccs_transition")
    assert sccs.get.cells(moved).loc[expected.index, "cfa_A"].to_numpy() == pytest.approx(expected["cfa_A"], abs=1e-9)
    assert sccs.get.provenance(moved)["velocity_model"] == "simulated"

    fewer = moved[:800].copy()
    sccs.tl.future_fate(fewer, **ORIGINAL, transition="sccs_transition")
    assert sccs.get.provenance(fewer)["graph"]["rows_normalised"] > 700
    assert "rows_normalised" in set(sccs.get.findings(fewer)["code"])


def test_refusals(sim):
    refuses(shuffled(sim), "no longer belongs", sccs.pp.transition_matrix)
    refuses(sim, "scanpy's or scVelo's", sccs.pp.transition_matrix, key_added="distances")
    refuses(sim, "scale", sccs.pp.transition_matrix, scale=0)
