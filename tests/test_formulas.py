"""Formulas as users give them: mistakes, limits, files, sharing, and as factors of a run."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from markets import QUICK, QUICK_FLAGS, small_market

import bfx
from bfx.cli import bfx as command
from bfx.data.factors.alpha101 import alpha101
from bfx.data.factors.formulas import graph
from bfx.data.factors.formulas.files import formula_sources
from bfx.data.factors.formulas.graph import Node, sharing
from bfx.data.factors.formulas.syntax import Source
from bfx.data.factors.selection import select_factors
from bfx.threads import in_threads


@cache
def table():
    frame = small_market().to_frame()
    rng = np.random.default_rng(0)
    later = frame.groupby("asset")["close"].shift(-1)
    frame["sector"] = frame["asset"].str[-1].astype(int) % 3
    extras = {"pe_ttm": rng.lognormal(size=len(frame)), "market_cap": frame["close"] * 1e6}
    return frame.assign(**extras, next_return=later / frame["close"] - 1)


@cache
def panel():
    return bfx.read_panel(table())


def values_of(text):
    return bfx.factor_values(panel(), formula={"f": text})["f"]


@pytest.mark.parametrize(
    ("text", "message", "marked"),
    [
        ("rank(clsoe)", "Did you mean 'close'", "clsoe"),
        ("1 / $pe_tmm", "Did you mean 'pe_ttm'", "$pe_tmm"),
        ("corelation(open, low, 5)", "Did you mean 'correlation'", "corelation"),
        ("Ref($close, -2) / $close", "would read the future", "-"),
        ("ts_mean(close, 1 - 3)", "would read the future", "1"),
        ("ts_mean(close, volume)", "must be a plain number", "volume"),
        ("ts_mean(close, 0)", "at least 1", "0"),
        ("Quantile($close, 5, 80)", "from 0 to 1", "80"),
        ("1 + Corr(close, 5)", r"Write Corr\(x, y, bars\)", "Corr"),
        ("rank((close)", "never closed", "("),
        ("close) + 1", "closes nothing", ")"),
        ("close open", "operator or a comma is missing", "open"),
        ("close +", "ends too soon", "+"),
        ("Mean(, 5)", "single quotes", ","),
        ("close > 1 ? 2", "A choice reads", "close"),
        ("close = open", "use ==", "="),
        ("1 < close < 2", "do not chain", "1"),
        ("rank + 1", "is a function", "rank"),
        ("close + 'pe'", "Text is no value", "'pe'"),
        ("rank(bid)", "column 'bid', which the data lacks", "bid"),
        ("close[0]", "no meaning", "["),
        ("__import__('os')", "Unknown function", "__import__"),
    ],
)
def test_a_mistake_is_shown_at_its_place(text, message, marked):
    with pytest.raises(bfx.BfxError, match=message) as raised:
        bfx.factor_values(table().head(300), formula={"f": text})
    quoted, marks = str(raised.value).splitlines()[-2:]
    assert quoted[marks.index("^") : len(marks)] == marked


def test_any_jumble_of_tokens_gives_values_or_a_clear_error():
    rng = np.random.default_rng(0)
    calls = [f"{name}(" for name in ("rank", "max", "sum", "neutralize", "If")]
    words = ["close", "$open", "sector", "-3", "1e99", "'a'", "&&", *"10(()),,+-*^?:<!", *calls]
    small, worked = panel().between(0, 12), 0
    for _ in range(3000):
        text = " ".join(rng.choice(words, rng.integers(1, 7)))
        text += ")" * (text.count("(") - text.count(")"))
        try:
            selection = select_factors(["f"], small, [Source("f", text)])
        except bfx.BfxError:
            continue
        worked += selection.factors[0].compute(bfx.Bars(small)).shape == small.shape
    assert worked > 100


def test_length_and_nesting_are_limited_and_the_limits_can_be_reached():
    np.testing.assert_allclose(values_of("+".join(["close"] * 199)), 199 * values_of("close"), rtol=1e-4)
    assert values_of("abs(" * 198 + "close" + ")" * 198).equals(values_of("close"))
    for text in ("+".join("1" * 4000), "(" * 300 + "1" + ")" * 300, "-" * 9000 + "1", "&".join("1" * 4000)):
        with pytest.raises(bfx.BfxError, match="200 operations deep"):
            values_of(text)
    with pytest.raises(bfx.BfxError, match="10,000 characters"):
        values_of("close" + " " * 10_000)
    doubling = {"f0": "close"} | {f"f{k + 1}": f"f{k} + f{k}" for k in range(40)}
    with pytest.raises(bfx.BfxError, match="10,000 operations"):
        bfx.factor_values(panel(), formula=doubling)


@pytest.mark.parametrize("room", [100, 0])
def test_a_shared_part_is_computed_once_while_there_is_room(room, monkeypatch):
    monkeypatch.setattr(graph, "_MOST_KEPT_BYTES", 0)
    monkeypatch.setattr(graph, "_FEWEST_KEPT", room)
    calls, bars = [], bfx.Bars(panel())

    def counted(bars):
        calls.append(1)
        return bars.close

    factors = [bfx.Factor(str(k), Node(np.add, Node(counted, bfx.Bars), k)) for k in range(20)]
    values = in_threads(lambda factor: factor.compute(bars), sharing(factors, bars), 4)
    assert len(calls) == (1 if room else 20)
    np.testing.assert_array_equal(values, [bars.close + k for k in range(20)])


def test_formulas_name_columns_built_ins_and_each_other():
    formulas = {"_ep": "1 / PE_TTM", "value": "_ep * 2", "both": "KMID + size", "pe_ttm": "-$pe_ttm"}
    got = bfx.factor_values(table(), factors="KMID,size", formula=formulas)
    assert list(got) == ["date", "asset", "KMID", "size", "value", "both", "pe_ttm"]
    given = got[["date", "asset"]].merge(table())["pe_ttm"]
    np.testing.assert_allclose(got[["value", "pe_ttm"]], np.c_[2 / given, -given], rtol=1e-5)
    np.testing.assert_allclose(got["both"], got["KMID"] + got["size"], atol=1e-6)


@pytest.mark.parametrize("header", ["industry", "Country"])  # The first is also taken as the sector.
@pytest.mark.parametrize("beside", [False, True])
def test_any_text_column_can_be_neutralised_by(header, beside):
    prices = table()[["date", "asset", "close", "pe_ttm"]].dropna()
    prices = prices[prices["date"] < panel().dates[20]]
    groups = prices[["date", "asset"]].assign(**{header: prices["asset"].str[-1].astype(int) % 4})
    groups[header] = groups[header].map("g{}".format)
    formulas = {
        "a": f"indneutralize(pe_ttm, IndClass.{header})",
        "b": f"neutralize(pe_ttm, {header.lower()})",
    }
    given = {"data": prices, "factor_data": groups} if beside else {"data": prices.merge(groups)}
    got = bfx.factor_values(**given, formula=formulas).merge(prices).merge(groups)
    expected = got["pe_ttm"] - got.groupby(["date", header])["pe_ttm"].transform("mean")
    np.testing.assert_allclose(got[["a", "b"]], np.c_[expected, expected], atol=1e-5)


FILES = {
    "python.txt": "{\n\"a\": \"rank(close)\",\n'b': 'close > open ? low : high',\n}",
    "lines.txt": "\ufeff# Mine\r\n\r\na = rank(close)  # A note\r\nb: close > open\r\n ? low : high\r\n",
    "paper.txt": "a: rank(\nclose)\n\nb: close > open ?\nlow : high",
    "settings.toml": '[formula]\na = "rank(close)"\n"b" = \'close > open ? low : high\'',
    "sheet.csv": 'My alphas\nName;Formula\n;\na;"rank(close)"\nb;close > open ? low : high',
    "turned.csv": 'Expression,Name,Note\nrank(close),a,"x, y"\nclose > open ? low : high,b,',
    "object.json": json.dumps({"a": "rank(close)", "b": "close > open ? low : high"}),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_of_formulas_reads_as_people_save_it(name, tmp_path):
    (tmp_path / name).write_text(FILES[name], encoding="utf-8", newline="")
    read = {source.name: source.text.replace(" ", "") for source in formula_sources(None, tmp_path / name)}
    assert read == {"a": "rank(close)", "b": "close>open?low:high"}


@pytest.mark.parametrize("text", ['[\n"$low",\n"-$high",\n]', '- "$low"\n- "-$high"'])
def test_a_list_pasted_from_python_or_yaml(text, tmp_path):
    (tmp_path / "f.txt").write_text(text)
    assert [source.text for source in formula_sources(None, tmp_path / "f.txt")] == ["$low", "-$high"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a = low\n\nb = hihg", "line 3"),
        (b"a = low\na = high", "taken"),
        (b"", "no formulas"),
        (b"\xff", "UTF-8"),
    ],
)
def test_a_bad_file_is_explained(content, message, tmp_path):
    (tmp_path / "f.txt").write_bytes(content)
    with pytest.raises(bfx.BfxError, match=message):
        bfx.factor_values(panel(), formulas=tmp_path / "f.txt")


def test_alpha101_is_whole_and_equals_pandas_and_the_papers_own_spelling():
    got = bfx.factor_values(panel(), factors="alpha101")
    assert list(got)[2:] == [f"alpha{k:03d}" for k in range(1, 102)] == [factor.name for factor in alpha101()]
    assert (got.nunique() > 1).all()
    opens, close, volume = (panel().frame(name).astype(float) for name in ("open", "close", "volume"))
    for name, expected in (
        ("alpha006", -opens.rolling(10, min_periods=6).corr(volume)),
        ("alpha012", -np.sign(volume.diff()) * close.diff()),
        ("alpha033", (opens / close).where(panel().members).rank(axis=1, pct=True)),
    ):
        same = np.isclose(got[name], expected.to_numpy()[panel().priced_members], atol=1e-3, equal_nan=True)
        assert same.mean() > 0.999, name
    pasted = "(rank(Ts_ArgMax(SignedPower(((returns < 0) ? stddev(returns, 20) : close), 2.), 5)) -\n0.5)"
    np.testing.assert_array_equal(values_of(pasted), got["alpha001"])


def test_a_formula_over_a_column_of_future_returns_is_stopped():
    with pytest.raises(bfx.LookAheadError, match="'mine' gives away the future"):
        bfx.backtest(table(), formula={"mine": "rank(next_return)"}, **QUICK)


def test_a_formula_is_a_factor_of_the_run_and_of_its_rerun(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table().to_parquet(tmp_path / "p.parquet")
    flags = ["--data", "p.parquet", "--factors", "KMID", "--formula", "weights=pe_ttm >= 1", "--out", "run"]
    assert CliRunner().invoke(command, ["backtest", *flags, *QUICK_FLAGS]).exit_code == 0
    first, again = bfx.load_run(tmp_path / "run"), bfx.backtest(config=tmp_path / "run")
    assert list(first.factors["factor"]) == ["KMID", "weights"]
    pd.testing.assert_frame_equal(first.factors, again.factors)
