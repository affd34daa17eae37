import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import statsmodels.formula.api as smf
from helpers import PANCREAS, SIMULATED, refuses, reloaded, shared, shuffled
from scipy import stats
from statsmodels.stats.multitest import multipletests

import sccs_ext as sccs

COLUMNS = {"condition": "condition", "replicate": "replicate"}


def experiment(n_obs=1500, model="auto", **options):
    adata = sccs.datasets.furcation(n_obs, **{"conditions": 2, "n_vars": 0, "n_neighbors": 20} | options)
    sccs.tl.future_fate(adata, **SIMULATED, model=model)
    return adata


def compare(adata, **options):
    sccs.tl.compare_conditions(adata, **COLUMNS | options)
    return sccs.get.comparison(adata)


def messages(adata):
    return sccs.get.findings(adata).groupby("code")["message"].agg(" ".join)


def refused(adata, code, match, **options):
    error = refuses(adata, match, sccs.tl.compare_conditions, **COLUMNS | options)
    table = sccs.pp.preflight(adata, **SIMULATED, **COLUMNS | options).table
    assert [code, "error", str(error)] in table.to_numpy().tolist()


def with_neighbours(adata):
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.pca(adata, 20)
    sc.pp.neighbors(adata, 20, transformer="sklearn")
    return adata


def through_counts(treatment, *, n_obs=3000, shares=(1, 1), **options):
    """Cells that really choose, from their counts to a comparison. There is no velocity."""
    options = {"n_vars": 150, "depth": 3000, "n_paths": 1} | options
    adata = sccs.datasets.lineages(n_obs, shares=shares, conditions=2, treatment=treatment, **options)
    sccs.tl.future_fate(with_neighbours(adata), "Root", list(adata.obsm["true_probability"]), model="ordering")
    compare(adata)
    return adata


def root_means(adata, values):
    root = adata.obs["clusters"] == "Root"
    return values[root].groupby(adata.obs["replicate"][root], observed=True).mean()


def changes(adata, fate="A"):
    row = sccs.get.causes(adata).set_index("fate").loc[fate, ["lean", "steering", "abundance", "maturity"]]
    return row[row.isin(["higher", "lower"])].to_dict()


@pytest.fixture(scope="module")
def pushed():
    return through_counts({"choice": 6, "genes": 2})


def test_a_changed_choice_is_named_and_lean_follows_the_hidden_state(pushed):
    assert changes(pushed).items() >= {"lean": "higher", "abundance": "higher"}.items()
    lead = root_means(pushed, pushed.obsm["true_activity"].eval("A - B"))
    assert np.corrcoef(lead, sccs.get.replicates(pushed, "lean_A")["value"])[0, 1] > 0.7
    row = sccs.get.causes(pushed).iloc[0]
    truth = 6 / 7 - 1 / 2
    assert row["share_change"] == pytest.approx(truth, rel=0.2) and row["choice_low"] < truth < row["choice_high"]
    assert row["sentence"].startswith(
        "In treated compared with control, root cells lean more towards A, and A cells are a larger share of the fate "
        f"cells (by {100 * row['share_change']:.0f} percentage points), which is evidence of a changed choice"
    )


def test_two_fates_are_one_test(pushed):
    for metric in ("cfa", "lean", "abundance"):
        both = compare(pushed.copy(), metrics=metric)
        assert list(both["padj"]) == pytest.approx([both["pvalue"][0]] * 2)
        assert both["effect"].sum() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("treatment", [{"genes": 3}, {"depth": 0.3}, {"batch": 1.3}], ids=str)
def test_a_nuisance_has_no_cause_though_it_moves_the_plain_means(treatment):
    adata = through_counts(treatment, rng=1)
    assert changes(adata) == {}
    values = sccs.get.replicates(adata, ["cfa_A", "maturity"]).groupby(["metric", "condition"])[["value", "pooled"]]
    moved = values.mean().groupby("metric").diff().dropna().abs().sum()
    assert moved["value"] < moved["pooled"]
    curves = sccs.get.divergence(adata, ["lean_A", "ffs"])
    assert list(curves["n_replicates"]) == [10] * 12 and curves["padj"].min() > 0.01


def test_death_is_not_called_a_choice():
    adata = through_counts({"death": 6, "genes": 2})
    assert changes(adata) == {"abundance": "lower"}
    row = sccs.get.causes(adata).iloc[0]
    assert row["choice_low"] < 0 < row["choice_high"]
    assert (
        "so these data cannot tell a changed choice from growth or death; the lean rules out a steady push away from A "
        f"of more than {-100 * row['choice_low']:.0f} percentage points"
    ) in row["sentence"]


def test_a_delay_is_maturity():
    adata = through_counts({"delay": 4})
    assert changes(adata) == {"maturity": "lower"}
    truth = root_means(adata, adata.obs["true_maturity"])
    assert np.corrcoef(truth, sccs.get.replicates(adata, "maturity")["value"])[0, 1] > 0.95
    assert sccs.get.causes(adata)["sentence"][0].startswith(
        "In treated compared with control, root cells are less mature; "
    )


def test_the_lean_of_a_split(tmp_path):
    adata = through_counts({"choice": 8}, shares=(1, 1, 1))
    table = compare(adata, split=[["B", "C"], "A"])
    assert set(table["metric"]) == {"lean", "steering", "abundance", "maturity"}
    assert changes(reloaded(adata, tmp_path), "B, C").items() >= {"lean": "lower", "abundance": "lower"}.items()
    assert sccs.get.comparison(adata, "lean_B, C")["effect"][0] == table["effect"][0]

    compare(adata, split=["B", "C"])
    assert not {"lean", "abundance"} & set(changes(adata, "B"))
    counts = pd.crosstab(adata.obs["replicate"], adata.obs["clusters"]) + 0.5
    assert list(sccs.get.replicates(adata, "abundance_B")["value"]) == pytest.approx(list(np.log(counts.eval("B / C"))))
    chances = adata.obsm["sccs_probability"][adata.obs["clusters"] == "Root"].sum()
    lean = sccs.get.replicates(adata, "lean_B")
    assert np.average(lean["value"], weights=lean["n_cells"]) == pytest.approx(chances["B"] / chances[["B", "C"]].sum())

    sccs.tl.decisions(adata, tree=[["B", "C"], "A"], n_draws=20)
    assert compare(adata, split=0)["pvalue"][0] == pytest.approx(table["pvalue"][0])
    refuses(adata, "share no fate", sccs.tl.compare_conditions, **COLUMNS, split=["A", ["A", "B"]])


def test_a_cultures_mix_of_days_is_not_maturity():
    adata = sccs.datasets.time_course(2400, days=(2, 4), n_vars=100, n_paths=1)
    rng = np.random.default_rng(0)
    adata.obs["condition"] = rng.random(adata.n_obs) < np.where(adata.obs["day"] == 2, 0.25, 0.5)
    adata.obs["replicate"] = rng.integers(4, size=adata.n_obs) + 4 * adata.obs["condition"]
    sccs.tl.future_fate(with_neighbours(adata), **SIMULATED, time="day")
    row = compare(adata, metrics="maturity").iloc[0]
    plain = sccs.get.replicates(adata).groupby("condition")["pooled"].mean().diff().iloc[1]
    assert plain > 0.04 and abs(row["effect"]) < plain / 3 and row["pvalue"] > 0.05


@pytest.fixture(scope="module")
def course():
    """Eight mice without any effect. One fate leaves early, so the shares change with the day."""
    adata = sccs.datasets.time_course(4000, days=(1, 2, 3, 6), stagger=0.5, n_vars=100, n_paths=1)
    adata.obs["replicate"] = np.random.default_rng(0).integers(8, size=adata.n_obs)
    adata.obs["condition"] = np.where(adata.obs["replicate"] < 4, "WT", "KO")
    return sccs.tl.future_fate(with_neighbours(adata), **SIMULATED, time="day", copy=True)


def sampled(course, days):
    """Mice of the cells that are sampled on each one's days. The other cells stay in the fit."""
    adata = course.copy()
    obs = adata.obs
    taken = [day in days[mouse] for mouse, day in zip(obs["replicate"], obs["day"], strict=True)]
    obs["condition"] = obs["condition"].where(taken, "other")
    table = compare(adata, conditions=["WT", "KO"], metrics=["lean", "abundance", "maturity"])
    return adata, table


def test_what_the_days_confound_is_undefined_and_they_are_named(course):
    adata, table = sampled(course, [(1, 6)] * 4 + [(2, 6)] * 4)
    assert set(table.dropna(subset="pvalue")["metric"]) == {"abundance"}
    assert "'WT' on '1'; 'KO' on '2'" in messages(adata)["design_confounded"]
    adata, table = sampled(course, [(3,)] * 4 + [(6,)] * 4)
    assert table["pvalue"].isna().all() and sccs.get.causes(adata)["share_change"].isna().all()
    assert sccs.get.divergence(adata).empty


@pytest.mark.parametrize(
    "days",
    [[(1, 3)] * 4 + [(2, 3, 6)] * 4, [(3,), (3,), (3,), (6,), (3,), (6,), (6,), (6,)]],
    ids=["mixes", "one each"],
)
def test_conditions_are_compared_within_days(course, days):
    adata, table = sampled(course, days)
    assert table.query("metric == 'abundance'")["pvalue"].notna().all() and table["padj"].min() > 0.05
    plain = sccs.get.replicates(adata, "abundance").groupby(["fate", "condition"])["pooled"].mean().unstack()
    within = table.query("metric == 'abundance'")["effect"]
    assert within.abs().max() < 0.6 * (plain["KO"] - plain["WT"]).abs().max()


def test_the_days_themselves_can_be_compared(course):
    table = compare(course.copy(), condition="day", conditions=[1, 3], paired=True, metrics="maturity")
    assert table["effect"][0] > 0 and table["pvalue"][0] < 0.05


def test_a_complete_knockout_of_gata6():
    adata = ad.read_h5ad(shared("data/gata6_embryos.h5ad"))
    sccs.tl.future_fate(adata, "DP", ["EPI", "PRE"], time="day")
    counts = pd.crosstab([adata.obs[name] for name in ("genotype", "day", "sample")], adata.obs["clusters"])
    embryos = counts.query("EPI + PRE >= 5").eval("share = PRE / (EPI + PRE)").reset_index()
    for design in ({"condition": None, "design": "~ genotype"}, {"condition": "genotype"}):
        compare(adata, replicate="sample", reference="wt", metrics=["lean", "abundance"], **design)
        het, ko = sccs.get.causes(adata).query("fate == 'PRE'").itertuples()
        assert (het.abundance, ko.abundance, ko.lean) == ("lower", "lower", "unknown") and het.lean != "unknown"
        assert ko.depleted and ko.sentence.endswith("In ko, no root cells are left.") and not het.depleted
    expected = smf.ols("share ~ I(1 * (genotype == 'het')) + day", embryos.query("genotype != 'ko'")).fit().params
    assert het.share_change == pytest.approx(expected.iloc[-1])
    shares = sccs.get.replicates(adata, "abundance_PRE").dropna(subset="share").set_index("replicate")["share"]
    assert shares.to_dict() == pytest.approx(embryos.set_index("sample")["share"].to_dict())


def test_without_any_root_cells_abundance_is_still_compared():
    adata = experiment()
    table = compare(adata, min_cells=1000)
    assert set(table.dropna(subset="pvalue")["metric"]) == {"abundance"}
    assert not sccs.get.causes(adata)["depleted"].any()


def test_a_root_that_is_empty_only_on_late_days_is_no_result(course):
    adata, _ = sampled(course, [(1, 6)] * 4 + [(6,)] * 4)
    compare(adata, conditions=["WT", "KO"], metrics=["lean", "abundance"], min_cells=40)
    assert sccs.get.replicates(adata).query("condition == 'KO'")["n_cells"].max() < 40
    assert not sccs.get.causes(adata)["depleted"].any()


def test_replicates_that_agree_by_luck_do_not_beat_the_noise_of_counting():
    adata = experiment()
    obs = adata.obs
    obs["replicate"] = obs.groupby("clusters", observed=True).cumcount() % 8
    spare = obs.index[(obs["clusters"] == "A") & (obs["replicate"] < 4)][:12]
    obs.loc[spare, "replicate"] += 4
    obs["condition"] = obs["replicate"] // 4
    row = compare(adata, metrics="abundance_A").iloc[0]
    values = sccs.get.replicates(adata)["value"]
    assert stats.ttest_ind(values[:4], values[4:]).pvalue < 0.001 and row["pvalue"] > 0.05 and row["ci_low"] < 0


def test_a_reference_is_all_that_is_tested_against():
    adata = experiment(2400, conditions=["a", "b", "ctrl", "d"], replicates=3, effect=[0, 0, 0, 2])
    few, many = (
        compare(adata, reference="ctrl", metrics="steering_A", all_pairs=choice).set_index("contrast")
        for choice in (False, True)
    )
    assert list(few.index) == ["omnibus", "a - ctrl", "b - ctrl", "d - ctrl"] and len(many) == 7
    assert few.loc["d - ctrl", "padj"] == pytest.approx(3 * many.loc["d - ctrl", "pvalue"])


@pytest.mark.parametrize("offset", [0, 2])
def test_without_fate_cells_an_offset_leaves_lean_untested(offset):
    adata = experiment(2000, effect=offset, effect_on="offset")
    adata.obs.loc[adata.obs["clusters"] != "Root", ["condition", "replicate"]] = ["control", "control_1"]
    table = compare(adata, metrics=["cfa", "lean", "maturity", "sof"])
    assert set(table.dropna(subset="pvalue")["metric"]) == ({"sof"} if offset else {"cfa", "lean", "maturity", "sof"})
    assert ("needs fate cells" in messages(adata).get("samples_not_aligned", "")) == bool(offset)


def test_like_mice_get_values_like_their_cells_means(pancreas):
    sccs.tl.future_fate(pancreas, **PANCREAS)
    pancreas.obs["replicate"] = np.random.default_rng(0).integers(8, size=pancreas.n_obs)
    pancreas.obs["condition"] = pancreas.obs["replicate"] // 4
    compare(pancreas, metrics="cfa")
    root = pancreas.obs["clusters"].isin(PANCREAS["root"])
    means = pancreas.obsm["sccs_cfa"][root].groupby(pancreas.obs["replicate"][root]).mean().to_numpy()
    values = sccs.get.replicates(pancreas)
    assert values["pooled"].to_numpy() == pytest.approx(means.ravel(), abs=1e-6)
    assert values["value"].to_numpy() == pytest.approx(means.ravel(), abs=0.02)


def test_an_offset_that_only_the_factor_from_genes_sees_is_no_change_in_cfa(pancreas):
    pancreas.obs["replicate"] = np.random.default_rng(0).integers(8, size=pancreas.n_obs)
    pancreas.obs["condition"] = pancreas.obs["replicate"] // 4
    position = pancreas.obsm["X_pca"]
    beta, alpha = (position[pancreas.obs["clusters"] == fate].mean(axis=0) for fate in ("Beta", "Alpha"))
    offset = 0.2 * np.outer(pancreas.obs["condition"], beta - alpha)
    pancreas.obsm["X_pca"] = (position + offset).astype(np.float32)  # the neighbours stay as they are
    sccs.tl.future_fate(pancreas, **PANCREAS, denoise=False)
    compare(pancreas, metrics="cfa_Beta")
    means = sccs.get.replicates(pancreas).groupby("condition", observed=True)[["pooled", "value"]].mean()
    plain, tested = np.ptp(means.to_numpy(), axis=0)
    assert plain > 0.03 and tested < plain / 3


def test_turned_velocities_are_steering_alone():
    adata = experiment(3000, effect=4, replicates=5)
    compare(adata)
    assert changes(adata) == {"steering": "higher"}


def test_a_lost_fate_is_abundance_alone():
    adata = experiment(3000, effect=-30, effect_on="abundance", replicates=5)
    compare(adata)
    assert changes(adata) == {"abundance": "lower"}
    assert "'treated' has no cells of 'A'" in messages(adata)["fate_absent"]
    shares = pd.crosstab(adata.obs["replicate"], adata.obs["clusters"])[["A", "B", "C"]].eval("A / (A + B + C)")
    assert sccs.get.causes(adata)["share_change"][0] == pytest.approx(-shares[:5].mean())


def test_no_order_of_cells_or_names_of_samples_change_a_result():
    adata = sccs.datasets.furcation(1500, conditions=2, n_vars=0, batch_sd=0.5, effect=1, effect_on="maturity")
    del adata.uns["velocity_graph"], adata.uns["velocity_graph_neg"]
    other = shuffled(adata)
    other.obs["replicate"] = other.obs["replicate"].astype(str).str[::-1]
    tables = [compare(sccs.tl.future_fate(one, **SIMULATED, model="ordering", copy=True)) for one in (adata, other)]
    pd.testing.assert_series_equal(tables[0]["effect"], tables[1]["effect"], atol=1e-4)


def test_without_an_embedding_or_with_fate_cells_lean_is_undefined():
    adata = experiment()
    assert compare(adata, metrics="lean", population="selected")["pvalue"].isna().all()
    assert "growth or death" in messages(adata)["lean_undefined"]
    del adata.obsm["X_pca"], adata.obsm["velocity_pca"]
    sccs.tl.future_fate(adata, **SIMULATED)
    with pytest.warns(sccs.FindingWarning, match="cannot be aligned"):
        table = compare(adata)
    assert set(table.query("pvalue.isna()")["metric"]) == {"lean", "steering", "maturity"}


def test_flux_is_the_unguided_one_whichever_model_was_chosen():
    tables = []
    for model in ("auto", "original", "ordering"):
        adata = experiment(effect=3, model=model)
        table = compare(adata).set_index("metric")
        assert table["pvalue"].notna().all() and {"priming", "dfr"} <= set(table.index)
        assert table.loc["steering", "pvalue"].iloc[0] < 0.01
        tables.append(sccs.get.replicates(adata, "sof")[["value", "pooled"]])
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0])


def test_without_cosines_steering_is_undefined():
    adata = experiment()
    sccs.pp.transition_matrix(adata)
    sccs.tl.future_fate(adata, **SIMULATED, transition="sccs_transition")
    assert set(compare(adata).query("pvalue.isna()")["metric"]) == {"steering"}
    del adata.uns["velocity_graph"], adata.uns["velocity_graph_neg"], adata.obsp["sccs_transition"]
    sccs.tl.future_fate(adata, **SIMULATED, model="ordering")
    assert set(compare(adata).query("pvalue.isna()")["metric"]) == {"steering", "sof", "coverage"}
    assert "no velocity" in messages(adata)["steering_undefined"] and "replicate_undefined" not in messages(adata)
    assert "steer" not in sccs.get.causes(adata)["sentence"][0]


@pytest.mark.parametrize(
    ("size", "kind", "reason"), [(1.5, "effect", "unrelated to fate"), (4, "batch_sd", "lie apart")]
)
def test_steering_is_undefined_where_samples_are_offset(size, kind, reason):
    adata = experiment(effect_on="offset", **{kind: size})
    assert compare(adata, metrics="steering")["pvalue"].isna().all()
    assert reason in messages(adata)["steering_undefined"]


def test_where_the_conditions_part():
    adata = experiment(4000, replicates=4, effect=3)
    early = (adata.obs["latent_time"] < 0.26).to_numpy()
    shuffle = np.random.default_rng(0).permutation(np.flatnonzero(early))
    for name in COLUMNS:
        adata.obs.loc[early, name] = adata.obs[name].to_numpy()[shuffle]
    compare(adata, metrics="steering_A")
    curve = sccs.get.divergence(adata)
    assert list(curve["padj"] <= 0.05) == list(curve["ci_low"] > 0) == [False] * 3 + [True] * 3
    assert curve["parts_at"][0] == curve["ordering"][3]
    assert list(curve["padj"]) == pytest.approx(list(np.minimum(6 * curve["pvalue"], 1)))


def test_the_log_ratio_of_two_fates():
    adata = experiment(3000, effect=3)
    table = compare(adata, metrics="cfa", log_ratio=[("A", "B"), ("B", "A")])
    ratio = sccs.get.comparison(adata, "log_ratio")
    assert list(ratio["fate"]) == ["A / B", "B / A"] and len(table) == 5
    logs = sccs.get.replicates(adata, "cfa").groupby(["fate", "condition"])["value"].agg(lambda x: np.log(x).mean())
    expected = np.diff(logs["A"] - logs["B"])[0]
    assert list(ratio["effect"]) == pytest.approx([expected, -expected])
    refuses(adata, "two different fates", sccs.tl.compare_conditions, **COLUMNS, log_ratio="A")


def test_the_reference_is_stated_and_can_be_named():
    adata = experiment(conditions=["WT", "KO"], effect=3)
    adata.obs["condition"] = adata.obs["condition"].astype(str)
    assumed = compare(adata, metrics="steering_A").iloc[0]
    assert (assumed["contrast"], assumed["reference"]) == ("WT - KO", "KO")
    assert "'KO' for condition" in messages(adata)["reference_assumed"]
    named = compare(adata, metrics="steering_A", reference="WT").iloc[0]
    assert named["contrast"] == "KO - WT" and named["effect"] == pytest.approx(-assumed["effect"])
    for name in ("comparison", "causes", "replicates", "condition_trends", "divergence"):
        assert set(getattr(sccs.get, name)(adata)["reference"]) == {"WT"}
    refused(adata, "label_unknown", "Did you mean 'WT'", reference="wt")


def test_a_rare_mutant_stays_in_range():
    adata = experiment(replicates=6, paired=True, sizes=(9, 1), effect=6)
    table = compare(adata, paired=True, min_cells=3).query("metric in ['cfa', 'probability', 'dfr', 'ffs', 'priming']")
    assert (table[["effect", "ci_low", "ci_high"]].abs() <= 1).all(axis=None)
    assert sccs.get.replicates(adata, list(table["metric"]))["value"].between(0, 1).all()
    assert sccs.get.condition_trends(adata, "cfa")[["low", "mean", "high"]].stack().dropna().between(0, 1).all()


def test_a_fate_too_rare_to_count_is_no_effect_of_sample_size():
    adata = experiment(3000, replicates=8, paired=True, sizes=(9, 1))
    relabelled = (adata.obs["clusters"] == "C") & (np.random.default_rng(0).random(3000) > 0.02)
    adata.obs.loc[relabelled, "clusters"] = "B"
    sccs.tl.future_fate(adata, **SIMULATED, model="original")
    row = compare(adata, paired=True, metrics="abundance_C", min_cells=3).iloc[0]
    assert row["method"] == "t with cells' error" and row["pvalue"] > 0.05


def test_replicates_without_fate_cells_are_named():
    adata = experiment()
    sorted_out = (adata.obs["replicate"] == "control_1") & (adata.obs["clusters"] != "Root")
    sorted_out &= sorted_out.cumsum() > 2
    adata.obs.loc[sorted_out, "replicate"] = "control_2"
    table = compare(adata).drop_duplicates("metric").set_index("metric")
    assert "control_1 in control" in messages(adata)["replicate_without_fates"]
    assert list(table.loc[["cfa", "abundance"], "n_replicates"]) == [8, 7]


def test_tested_values_never_see_the_conditions():
    adata = experiment(effect=2)
    tested = []
    for labels in (adata.obs["condition"], adata.obs["replicate"].cat.codes % 2):
        adata.obs["condition"] = labels
        compare(adata)
        tested.append(sccs.get.replicates(adata).sort_values(["replicate", "metric", "fate"])["value"].to_numpy())
    assert tested[0] == pytest.approx(tested[1], abs=1e-12)


def test_pancreas_with_random_labels(pancreas, tmp_path):
    sccs.tl.future_fate(pancreas, **PANCREAS)
    adata = reloaded(pancreas, tmp_path)
    rows = []
    for seed in range(10):
        sample = np.random.default_rng(seed).integers(8, size=adata.n_obs)
        adata.obs["replicate"] = sample
        adata.obs["condition"] = sample // 4
        rows.append(compare(adata, metrics="cfa_Beta"))
    table = pd.concat(rows)
    assert (table["pvalue"] <= 0.05).sum() <= 2 and table.eval("ci_low < 0 < ci_high").sum() >= 8
    pd.testing.assert_frame_equal(sccs.get.comparison(reloaded(adata, tmp_path)), rows[-1])


def test_three_conditions():
    adata = experiment(2400, conditions=["ctrl", "low", "high"], effect=[0, 1, 3])
    planned = {"dosed": {"ctrl": -1, "low": 0.5, "high": 0.5}}
    table = compare(adata, contrasts=planned, metrics=["steering", "signed_progression"])
    rows = table.query("fate == 'A'").set_index("contrast")
    assert list(rows.index) == ["omnibus", "low - ctrl", "high - ctrl", "high - low", "dosed"]
    assert rows.loc["omnibus", "pvalue"] < 0.01 and np.isnan(rows.loc["omnibus", "effect"])
    assert rows.loc["dosed", "effect"] == pytest.approx(rows["effect"].iloc[1:3].mean())
    pairs = table.query("metric == 'steering' and test == 'pair'")
    assert list(pairs["padj"]) == pytest.approx(list(multipletests(pairs["pvalue"], method="holm")[1]))
    assert compare(adata, conditions=["high", "ctrl"], metrics="steering_A")["effect"][0] == pytest.approx(
        -rows.loc["high - ctrl", "effect"], abs=1e-3
    )
    refuses(adata, "sum to 1", sccs.tl.compare_conditions, **COLUMNS, contrasts={"x": {"low": 1}})
    refuses(adata, "Did you mean 'low'", sccs.tl.compare_conditions, **COLUMNS, contrasts={"x": {"Low": 1, "ctrl": -1}})


def test_pairing_is_never_assumed():
    adata = experiment(4000, replicates=6, paired=True, donor_sd=1.0, effect=1.5)
    refused(adata, "pairing_unstated", "paired=True.*paired=False")
    options = {"metrics": "steering_A", "method": "permutation"}
    paired, apart = (compare(adata, paired=choice, **options).iloc[0] for choice in (True, False))
    assert (paired["n_permutations"], apart["n_permutations"]) == (64, 924)
    assert paired["effect"] == pytest.approx(apart["effect"]) and paired["ci_low"] > apart["ci_low"]
    adata.obs["sample"] = adata.obs["replicate"].astype(str) + adata.obs["condition"].astype(str)
    assert compare(adata, replicate="sample", block="replicate", **options)["pvalue"][0] == paired["pvalue"]
    refused(adata, "design_invalid", "occurs in two", replicate="sample", paired=True)
    adata.obs["batch"] = adata.obs["replicate"].cat.codes // 3
    assert compare(adata, replicate="sample", block="batch", metrics="dfr")["n_permutations"][0] == 20 * 20
    refused(adata, "design_confounded", "coincide", replicate="sample", block="condition")


def test_three_against_three_can_be_significant():
    adata = experiment(3000, model="original", replicates=3, effect=4)
    row = compare(adata).iloc[0]
    values = sccs.get.replicates(adata, "cfa_A")["value"]
    student = stats.ttest_ind(values[3:], values[:3])
    assert row["method"] == "t" and student.pvalue * 0.999 < row["pvalue"] < student.pvalue * 1.2 < 0.05
    assert "design_small" in set(sccs.pp.preflight(adata, **SIMULATED, **COLUMNS).table["code"])
    wide = compare(adata, interval="bootstrap").iloc[0]
    assert wide["ci_low"] < row["ci_low"] < row["effect"] == wide["effect"] and wide["pvalue"] > row["pvalue"]
    with pytest.warns(sccs.FindingWarning, match="cannot give p < 0.1"):
        row = compare(adata, method="permutation").iloc[0]
    assert list(row[["pvalue", "min_pvalue", "ci_low", "ci_high"]]) == [0.1, 0.1, -1, 1]


def test_missing_replicates_and_labels():
    adata = experiment()
    refused(adata, "replicates_missing", "get.summary", replicate=None)
    refused(adata, "replicates_missing", "fewer than two", replicate="condition")
    refused(adata, "column_missing", "Did you mean 'condition'", condition="Condition")
    refuses(shuffled(adata), "subset or reordered", sccs.tl.compare_conditions, **COLUMNS)
    adata.obs["holes"] = adata.obs["replicate"].where(np.arange(1500) > 6)
    adata.obs["one"] = "x"
    refused(adata, "labels_missing", "for 7 of", replicate="holes")
    adata.obs["holes"] = adata.obs["holes"].astype(object).fillna("nan")
    refused(adata, "labels_missing", "for 7 of", replicate="holes")
    refused(adata, "design_invalid", "from 2 to", condition="one")
    adata.obs["cell"] = adata.obs_names
    refused(adata, "too_large", "1,500 samples", replicate="cell")

    adata.obs.loc[(adata.obs["replicate"] == "control_1") & (adata.obs["clusters"] == "Root"), "replicate"] = (
        "control_2"
    )
    assert compare(adata)["n_replicates"][0] == 7
    assert "control_1 in control (0)" in messages(adata)["replicate_small"]


def test_another_population_and_the_other_mode():
    adata = experiment(3000, effect=3)
    compare(adata, population="A", metrics="sof")
    expected = adata.obs.query("clusters == 'A'").groupby("replicate", observed=True)["sccs_sof"].mean()
    assert list(sccs.get.replicates(adata)["pooled"]) == pytest.approx(list(expected))
    sccs.tl.instantaneous(adata, **SIMULATED)
    sccs.tl.compare_conditions(adata, **COLUMNS, key="sccs_instant")
    table = sccs.get.comparison(adata, key="sccs_instant")
    assert set(table["metric"]) == {"affinity", "strength", "specificity", "progression", "coverage"}
    assert table["effect"][0] > 0.05 and abs(table["effect"][:3].sum()) < 0.01 and table["pvalue"].notna().all()


def test_samples_with_their_own_graphs():
    samples = {}
    for seed in range(8):
        sample = sccs.datasets.furcation(400, n_vars=0, n_neighbors=15, rng=seed)
        sccs.pp.transition_matrix(sample)
        sample.obs["condition"] = seed // 4
        samples[f"s{seed}"] = sample
    adata = ad.concat(samples, label="replicate", index_unique="-", pairwise=True)
    options = {**SIMULATED, "groupby": "clusters", "transition": "sccs_transition", "model": "original"}
    sccs.tl.future_fate(adata, **options)
    before = compare(adata)
    alone = pd.concat(
        sccs.get.summary(sccs.tl.future_fate(s, **options, copy=True), full=True)[:1] for s in samples.values()
    )
    for metric, column in (("cfa_A", "cfa"), ("sof", "sof")):
        assert list(sccs.get.replicates(adata, metric)["value"]) == pytest.approx(list(alone[column]), abs=1e-4)
    assert {"graphs_separate", "steering_undefined"} <= set(messages(adata).index)

    adata.obs["latent_time"] *= np.where(adata.obs["condition"] == 1, 0.94, 1)
    sccs.tl.future_fate(adata, **options)
    kept = before["metric"] != "priming"  # its baseline is that of the earliest cells of all samples
    pd.testing.assert_frame_equal(compare(adata)[kept], before[kept], atol=1e-6)

    late = adata.obs["sccs_anchor"].where(adata.obs["replicate"] != "s0")
    sccs.tl.future_fate(adata, **options, anchors={fate: late == fate for fate in "ABC"})
    refuses(adata, "s0 in 0.*false 0", sccs.tl.compare_conditions, **COLUMNS)


def test_a_lower_pseudotime_is_no_effect_under_the_default_model():
    adata = experiment(3000, replicates=5, graph_per="replicate")
    before = compare(adata)
    adata.obs["latent_time"] *= np.where(adata.obs["condition"] == "treated", 0.94, 1)
    sccs.tl.future_fate(adata, **SIMULATED)
    pd.testing.assert_series_equal(compare(adata)["pvalue"], before["pvalue"], atol=0.05)


def test_no_test_is_offered_on_a_graph_for_each_condition():
    refused(experiment(graph_per="condition"), "graph_per_condition", "one for each replicate")
