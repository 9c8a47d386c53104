"""Tables of statistics and of labels as shops have them, in files and in memory."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import millsight
from millsight.training.metrics import Changing
from millsight.wear.answers.judging import tool_scores

QUICK = {"training": {"forests": {"trees": 10}}}
SIGNALS = ["force_mean", "force_max", "sound_rms"]
WEAR = pl.col("wear_um")


@pytest.fixture
def preprocess(tmp_path):
    return lambda source, into="dataset", **options: millsight.preprocess("wear", source, tmp_path / into, **options)


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda t: t.drop("cut"), {}),
        (lambda t: t.rename({"wear_um": "VB"}), {}),
        (lambda t: t.with_columns(Vb=WEAR / 1000).drop("wear_um").with_row_index(), {}),
        (lambda t: t.with_columns(flute_1=WEAR / 2, flute_2=WEAR).drop("wear_um"), {}),
        (lambda t: t.with_columns(part=7).rename({"tool": "Case"}), {"tool_column": "case", "exclude": "Part"}),
        (lambda t: t.rename({"cut": "run", "wear_um": "y"}), {"cut_column": "Run", "wear_column": "y"}),
        (lambda t: t.to_pandas().set_index(["tool", "cut"]), {}),
        (lambda t: t.to_arrow(), {}),
        (lambda t: t.with_columns(pl.when(pl.col("cut") == 1).then("tool")), {}),
        (lambda t: t.lazy(), {}),
    ],
)
def test_every_form_of_a_table_gives_one_dataset(preprocess, shop, change, options):
    found = preprocess(change(shop), **options)
    assert found.manifest.settings["names"] == SIGNALS
    assert_frame_equal(found.table("samples"), preprocess(shop, "plain").table("samples"))


def test_tables_with_no_cut_numbers_follow_one_another(preprocess, shop, tmp_path):
    (source := tmp_path / "tables").mkdir()
    for name, rows in {"31.01.2026": shop[:10], "01.02.2026": shop[5:30], "02.02.2026": shop[5:30]}.items():
        rows.drop("cut").write_csv(source / f"{name}.csv")
    assert preprocess(source).table("samples")["cut", "wear_um"].rows() == shop[:30]["cut", "wear_um"].rows()


def test_a_partly_blank_column_loses_no_cut(preprocess, shop, shop_model):
    patchy = shop.with_columns(pl.when(pl.col("tool") != "T1").then("sound_rms"))
    assert len(preprocess(patchy).table("samples")) == len(shop)
    rows = millsight.load(shop_model).predict(patchy.filter(tool="T1"))
    assert (rows["wear_um"] - rows["measured_um"]).abs().mean() < 60


def test_a_voltage_called_vb_is_no_wear(preprocess, shop):
    found = preprocess(shop.drop("wear_um").with_columns(va=230.0, vb=231.0, vc=229.0, edge_1=-3.0, limit=0))
    assert found.manifest.settings["names"][3:] == ["va", "vb", "vc", "edge_1", "limit"]
    beside_a_speed = preprocess(shop.rename({"wear_um": "VB"}).with_columns(Vc=180.0), "other")
    assert beside_a_speed.manifest.settings["names"] == [*SIGNALS, "vc"]


def test_one_wear_on_all_of_a_tools_cuts_is_that_at_removal(preprocess, shop):
    samples = preprocess(shop.with_columns(WEAR.last().over("tool"))).table("samples")
    assert samples.drop_nulls("wear_um")["cut"].to_list() == [30, 35, 40, 45, 50]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.with_columns(WEAR / 1000), {}, "must be millimetres"),
        (lambda t: t.with_columns(vb=WEAR, vb_max=WEAR + 9).drop("wear_um"), {}, "name one with --wear-column"),
        (lambda t: t, {"columns": "force_max,wear_um"}, "cannot be an input"),
        (lambda t: t.with_columns(verschleiss=WEAR / 1000), {}, "--exclude verschleiss"),
        (lambda t: t, {"wear_column": "flank"}, "--wear-column names 'flank'"),
        (lambda t: t, {"conditions": "feed"}, "no column 'feed'"),
    ],
)
def test_a_doubtful_table_is_refused(preprocess, shop, change, options, message):
    with pytest.raises(millsight.MillsightError, match=message):
        preprocess(change(shop), **options)


@pytest.mark.parametrize("form", ["at removal", "life", "worn"])
def test_sparse_labels_make_a_model_that_tells_new_from_worn(preprocess, shop, table_of, tmp_path, form):
    labels = {
        "at removal": shop.group_by("tool").agg(WEAR.last()),
        "life": shop.filter(WEAR >= 300).group_by("tool").agg(life=pl.min("cut")),
        "worn": shop.select(
            "tool", "cut", tool_condition=pl.when(WEAR >= 300).then(pl.lit("Worn")).otherwise(pl.lit("unworn"))
        ),
    }[form]
    preprocess(shop.drop("wear_um"), labels=labels)
    millsight.train(tmp_path / "dataset", tmp_path / "model", **QUICK)
    rows = millsight.load(tmp_path / "model").predict(table_of("A"))
    assert (rows["stage"][5] != "severe", rows["stage"][-1]) == (True, "severe")
    errors = (rows["wear_um"] - rows["measured_um"]).abs()
    assert errors.count() == 0 if form == "worn" else errors.mean() < 20


def test_a_tools_own_limit_sets_its_stages(preprocess, shop):
    labels = shop.select("tool", "cut", "wear_um", limit_um=pl.when(pl.col("tool") == "T0").then(100))
    severe = preprocess(shop.drop("wear_um"), labels=labels).table("samples").filter(stage="severe")
    assert dict(severe.group_by("group").agg(WEAR.min() >= 300).rows()) == {f"T{n}": n > 0 for n in range(5)}


def test_an_unseen_material_is_an_extrapolation(preprocess, shop, tmp_path):
    marked = shop.with_columns(material=pl.when(pl.col("tool") < "T2").then(pl.lit("Steel")).otherwise(pl.lit("iron")))
    preprocess(marked, conditions="material")
    millsight.train(tmp_path / "dataset", tmp_path / "model", **QUICK)
    model, middle = millsight.load(tmp_path / "model"), marked.filter(tool="T2")[:20]
    flags = [
        model.predict(middle.with_columns(material=pl.lit(name)))["extrapolated"][-1] for name in ("IRON", "brass")
    ]
    assert flags == [False, True]


def test_a_model_in_memory_answers_as_score_does(wear_model, cutters, state_model, fleet, tmp_path):
    scored = millsight.score(wear_model, cutters / "c6", tmp_path / "wear").table("cuts")
    assert_frame_equal(millsight.load(wear_model).predict(cutters / "c6"), scored.drop("model"))
    log = pl.read_csv(next((fleet / "logs").rglob("*.csv"))).to_pandas()
    scored = millsight.score(state_model, log, tmp_path / "state").table("intervals")
    assert_frame_equal(millsight.load(state_model).predict(log), scored.drop("model"))
    with pytest.raises(millsight.UsageError, match="results cannot be a table"):
        millsight.score(state_model, log, log)


def test_the_cost_of_changing_early_and_late():
    cuts = pl.int_range(1, 21, eager=True).alias("cut")
    rows = cuts.to_frame().with_columns(
        age="cut", tool=pl.lit("t"), measured_um=20.0 * cuts, wear_um=18.0 * cuts, is_given=False, limit_um=300
    )
    (score,) = tool_scores(rows.with_columns(wear_low_um=0, wear_high_um=200, usual_life=11.5))
    assert (score.life_cuts, score.by_estimate, score.by_count) == (15, Changing(2, 0), Changing(0, 3))
    assert (score.error_um, score.covered_cuts) == (420, 10)


def test_an_evaluation_leads_with_pooled_micrometres(shop_model, tmp_path):
    outcome = millsight.evaluate(shop_model.parent / "dataset", tmp_path / "out", folds=2, **QUICK)
    errors = outcome.table("predictions").select("tool", error=(WEAR - pl.col("measured_um")).abs())
    worst = errors.group_by("tool").mean().sort("error").row(-1)
    scores = outcome.metrics
    assert scores["wear_mae_um"] == pytest.approx(errors["error"].mean())
    assert (scores["worst_tool"], scores["worst_tool_mae_um"]) == (worst[0], pytest.approx(worst[1]))
    millsight.report(tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert "forests has a wear error of" in page
    assert "After a fixed count of cuts" in page


def test_the_turning_table_needs_no_options(preprocess, real_data):
    found = preprocess(real_data / "turning/segments.csv").manifest
    assert (found.counts["cuts_labelled"], len(found.settings["names"])) == (1155, 152)


def test_nuaas_blades_give_its_labels(preprocess, real_data):
    folder = real_data / "nuaa-milling"
    by_blade, whole = (
        preprocess(folder / "cuts", labels=folder / name).table("samples") for name in ("blades.csv", "labels.csv")
    )
    assert_frame_equal(by_blade, whole)


def test_each_table_without_tools_is_a_tool_of_its_own(preprocess, table_of, tmp_path):
    (source := tmp_path / "tables").mkdir()
    for name in ("mill.a", "mill.b_2"):
        table_of(name).drop("tool").write_csv(source / f"{name}.csv")
    assert set(preprocess(source).table("samples")["group"]) == {"mill.a", "mill.b_2"}
