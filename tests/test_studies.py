"""The studies, on a fraction of their training budget."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest

from bfx.errors import BfxError
from bfx.folders import read_manifest
from bfx.studies import STUDIES, run
from bfx.studies.curves import EDGE, GRID, Tasks, exact_posterior
from bfx.studies.dropout import DropoutStudy
from bfx.studies.factors import Draw
from bfx.studies.processes import ProcessStudy
from bfx.studies.result import StudyResult

SMALL = {
    "mc-dropout": DropoutStudy(replace(DropoutStudy.model, steps=400), folds=4, fresh_rows=5000),
    "neural-process": ProcessStudy(steps=300, tasks=16, targets=16, width=32, scored_tasks=60),
}
TINY = {
    "mc-dropout": DropoutStudy(replace(DropoutStudy.model, steps=5, width=8), folds=2, fresh_rows=100),
    "neural-process": ProcessStudy(steps=3, tasks=2, width=8, scored_tasks=3),
}


def scores(result: StudyResult) -> Any:
    return result.study.pivot(index="model", columns="metric", values="value").T


@pytest.fixture
def small(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(run, "DESIGNS", SMALL)


@pytest.fixture
def tiny(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(run, "DESIGNS", TINY)


def test_every_listed_study_can_be_run() -> None:
    assert list(STUDIES) == list(run.DESIGNS)


@pytest.mark.usefixtures("small")
def test_dropout_sigma_flags_shifted_rows_and_needs_noise_to_cover() -> None:
    table = scores(run.study("mc-dropout"))
    product, plain = table["mc-dropout"], table["mc-dropout-plain"]
    assert product.ood_auc > max(0.98, plain.ood_auc)
    assert product.rmse_drop_at_70 > 0.45
    assert product.coverage_90 == pytest.approx(0.9, abs=0.025)
    assert max(product.coverage_90_epistemic, plain.coverage_90_epistemic) < 0.7
    assert min(table["untrained"].ood_auc, table["input-norm"].ood_auc) > 0.98
    assert table["input-norm"].dependence_auc == pytest.approx(0.5, abs=0.05)
    assert table["input-distance"].dependence_auc > 0.75


@pytest.mark.usefixtures("small")
def test_processes_lie_between_no_context_and_the_exact_posterior() -> None:
    table = scores(run.study("neural-process"))
    nll = table.loc["nll"]
    assert nll["gp"] < nll["anp"] < min(nll["cnp"], nll["np"])
    assert max(nll["cnp"], nll["np"]) < nll["mlp"] - 0.1
    np.testing.assert_allclose(table.loc["coverage_95"], 0.95, atol=0.02)
    assert table["anp"].sigma_narrowing > 3
    assert table["anp"].ood_sigma_ratio > 2
    assert table["mlp"].sigma_narrowing == pytest.approx(1)


@pytest.mark.usefixtures("tiny")
@pytest.mark.parametrize("name", STUDIES)
def test_the_seed_alone_decides_the_table(name: str) -> None:
    first, again, other = (run.study(name, seed=seed).study for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again, check_exact=True)
    assert (first["value"] != other["value"]).mean() > 0.8


@pytest.mark.usefixtures("tiny")
@pytest.mark.parametrize("name", STUDIES)
def test_a_saved_study_holds_its_table_figures_and_seed(name: str, tmp_path: Path) -> None:
    result = run.study(name, seed=7, out=tmp_path / "study")
    manifest = read_manifest(tmp_path / "study")
    assert manifest["files"] == ["manifest.json", "report.html", "study.parquet"]
    assert (manifest["kind"], manifest["study"], manifest["seed"]) == ("study", name, 7)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "study" / "study.parquet"), result.study)
    page = (tmp_path / "study" / "report.html").read_text(encoding="utf-8")
    for metric in result.study["metric"].unique():
        assert metric in page
        assert metric in repr(result)
    assert "A backtest runs" in page


def test_bad_requests_are_refused_before_any_work(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delattr(DropoutStudy, "run")
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(BfxError, match="already exists"):
        run.study("mc-dropout", out=tmp_path)
    with pytest.raises(BfxError, match="Did you mean 'mc-dropout'"):
        run.study("mc-droput")
    with pytest.raises(BfxError, match="seed must be"):
        run.study("mc-dropout", seed=-1)


def test_the_exact_posterior_is_calibrated_and_passes_through_its_context() -> None:
    tasks = Tasks.draw(2000, 10, np.random.default_rng(0))
    mean, deviation = exact_posterior(tasks, GRID)
    assert ((tasks.y - mean) / deviation)[tasks.hidden].std() == pytest.approx(1, abs=0.03)
    assert np.abs(tasks.y - mean)[~tasks.hidden].max() < 0.05
    assert np.abs(tasks.context[0]).max() <= EDGE


def test_a_test_row_is_scaled_on_the_training_rows_alone() -> None:
    rng = np.random.default_rng(0)
    training, pool = Draw.of(500, rng), Draw.of(200, rng, shifted=True)
    alone = Draw(pool.x[:1], pool.y[:1]).ranked_and_clipped(training)
    np.testing.assert_array_equal(alone.x, pool.ranked_and_clipped(training).x[:1])
