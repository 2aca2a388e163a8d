import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import clln
from clln import ladder, statistics
from clln.spec import built_in
from clln.statistics import interval, resampled_means

SMALL = ladder.Protocol(sizes=[4, 8], radii=[0.184, 0.46], draws=2, epochs=150)


@pytest.fixture(scope="module")
def result():
    return ladder.run(SMALL)


@pytest.mark.parametrize("name", built_in("ladders"))
def test_built_in_protocols_are_valid_and_listed(name, cli):
    assert ladder.Protocol.load(name).description
    assert name in " ".join(
        cli("tolerance" if name == "tolerance" else "ladder", "--help").stdout.split()
    ).replace("- ", "-")


def test_a_cell_is_a_call_of_train(result):
    options = {"device": "nominal", "correction": "static", "update": "epoch", "draws": 2}
    tasks = clln.tasks.ring_panel(radii=[0.184, 0.46])
    trained = clln.train(clln.lattice(8, "linear"), tasks, epochs=150, pulse=0.04, **options)
    cell = result.sel(variant="default", arm="static", edges=128)
    assert np.array_equal(cell["final_loss"], trained["final_loss"])


def test_sdil_removes_what_the_bias_does():
    protocol = ladder.Protocol.load("hardware", draws=1)
    errors = ladder.summary(ladder.run(protocol)).set_index("method")["final_error"]
    assert errors["raw"] > 0.3
    assert errors[["clean", "noise", "sdil", "sdil-fitted"]].max() <= 0.01


def test_the_statistics_are_what_their_names_say(result):
    errors = result["final_error"].mean(["variant", "task", "draw"])
    table = ladder.summary(result).set_index(["edges", "method"])
    assert table.loc[(128, "raw"), "final_error"] == pytest.approx(errors.sel(edges=128, arm="raw"))
    assert table.loc[(128, "raw"), ["runs", "failed"]].tolist() == [32, 0]
    paired = ladder.comparisons(result).query("quantity == 'final_error'")
    paired = paired.set_index(["statistic", "method", "against"]).sort_index()["value"]
    slopes = {
        arm: np.polyfit(np.log10([32, 128]), errors.sel(arm=arm) - errors.sel(arm="clean"), 1)[0]
        for arm in ("raw", "sdil")
    }
    assert paired["excess_slope", "raw", "clean"].item() == pytest.approx(slopes["raw"])
    reduction = 1 - slopes["sdil"] / slopes["raw"]
    assert paired["slope_reduction", "sdil", "raw"].item() == pytest.approx(reduction)


def test_the_bootstrap_keeps_draws_together_and_pairs_methods():
    tasks = np.random.default_rng(0).normal(size=(200, 1))
    copies = np.tile(tasks, (1, 50))
    mean, low, high = interval(resampled_means(copies))
    assert (high - low) / 2 == pytest.approx(1.96 * tasks.std() / 200**0.5, rel=0.1)
    assert interval(resampled_means(copies + 1) - resampled_means(copies)) == pytest.approx([1] * 3)
    copies[0, 1:] = np.nan
    assert interval(resampled_means(copies))[0] == pytest.approx(np.nanmean(copies)) != mean


def test_any_setting_can_be_swept():
    sweep = {"sampler": {"pedestal": [0, 1e-3]}, "device.read_noise": [0.0], "clamp": ["overclamp"]}
    variants = {"short": {"epochs": 3}, "board": {"device": "board", "device.gamma": 1000}}
    protocol = SMALL.replace(sizes=[4], methods=["sdil-cds"], sweep=sweep, variants=variants)
    last = list(protocol.conditions.values())[-1]
    assert (last.sampler.pedestal, last.device.gamma, last.device.output_offset_mean) == (
        1e-3,
        1000,
        3.3,
    )
    swept = ladder.run(protocol)
    table = ladder.summary(swept)
    assert table["sampler.pedestal"].tolist() == [0, 1e-3, 0, 1e-3]
    direct = ladder.run(protocol.replace(**dict(last), variants={}, sweep={}))
    assert np.array_equal(swept["final_loss"][3], direct["final_loss"][0])
    assert not np.array_equal(swept["final_loss"][2], direct["final_loss"][0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sizes = [4, 6]", "sizes[1] = 6 is not valid: the ring task needs a multiple of 4"),
        ("sizes = [1024]", "sizes[0] = 1024"),
        ("sizes = [4, 4]", "each only once"),
        ("epohcs = 5", "Unknown key 'epohcs'. Did you mean 'epochs'?"),
        ('methods = ["sdli"]', "methods[0]: Unknown method 'sdli'. Did you mean 'sdil'?"),
        ("pulse = nan", "pulse = nan"),
        ("draws = true", "draws = True"),
        ("draws = 1000000", "The limit is"),
        ("[device]\nread_nois = 1", "Did you mean 'read_noise'?"),
        ("[variants.a]\nstatic.reading = 4", "variant 'a': Unknown key 'reading'"),
        ('[variants."=cmd()"]', "starts with a letter"),
        ("[sweep]\npulse = 3", "Give a list"),
        ("pulse = 0,01", "is not valid TOML"),
    ],
)
def test_a_bad_protocol_is_refused_before_any_work(text, message, tmp_path):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(clln.InputError) as caught:
        ladder.run(tmp_path / "bad.toml", tmp_path / "out")
    assert message in str(caught.value)
    assert not (tmp_path / "out").exists()


def test_a_protocol_finds_files_beside_it_and_may_come_from_windows(tmp_path):
    (tmp_path / "parts.toml").write_text("read_noise = 2")
    (tmp_path / "p.toml").write_bytes(
        b'\xef\xbb\xbfdraws = 1\r\n[variants.a]\r\ndevice = "parts.toml"\r\n'
    )
    assert ladder.Protocol.load(tmp_path / "p.toml", seed=3).conditions["a"].device.read_noise == 2


def test_the_command_and_its_report(cli, tmp_path):
    done = cli("ladder", "quick", "--sizes", "4,8", "--epochs", 50, "--out", "out", "--json")
    table = pd.read_csv(tmp_path / "out/summary.csv")
    assert {"edges", "method", "runs", "failed", "final_error"} <= set(table)
    printed = pd.DataFrame(json.loads(done.stdout)["summary"])
    assert printed["final_error"].tolist() == pytest.approx(table["final_error"].tolist())
    for name in ("summary.csv", "ladder.png"):
        (tmp_path / "out" / name).unlink()
    assert "final error in %" in cli("report", "out").stdout
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out/summary.csv"), table)
    assert (tmp_path / "out/ladder.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ladder", "scalng"], "Did you mean 'scaling'"),
        (["ladder", "--out", "file/out"], "Cannot write to file/out"),
        (["report", "."], "no finished result"),
    ],
)
def test_an_error_is_one_line(arguments, message, cli, tmp_path):
    (tmp_path / "file").touch()
    done = cli(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_a_tolerance_search_finds_where_the_yield_crosses(tmp_path):
    protocol = ladder.Protocol(sizes=[4], draws=1, epochs=400)
    search = ladder.Search(parameter="sampler.offset_spread", target=0.8)
    found = ladder.tolerance(search, protocol, tmp_path)
    [(limit, low, high)] = ladder.tolerance_table(found)[["limit", "low", "high"]].to_numpy()
    assert search.best < low < limit < high < search.worst

    sweep = {"sampler.offset_spread": [limit / 3, limit * 3]}
    errors = ladder.run(protocol.replace(methods=["clean", "sdil-cds"], sweep=sweep))["final_error"]
    better, worse = (errors.sel(arm="sdil-cds") <= errors.sel(arm="clean")).mean(
        ["edges", "task", "draw"]
    )
    assert better > 0.8 > worse

    shards = {file: file.stat().st_mtime_ns for file in (tmp_path / "shards").iterdir()}
    xr.testing.assert_identical(ladder.tolerance(search, protocol, tmp_path), found)
    assert {file: file.stat().st_mtime_ns for file in (tmp_path / "shards").iterdir()} == shards
    with pytest.raises(clln.StoreError, match=r"search\.target is 0\.8 there and 0\.9 here"):
        ladder.tolerance(search.replace(target=0.9), protocol, tmp_path)


def test_a_limit_beyond_the_search_is_not_a_number_within_it(cli):
    options = ["--sizes", 4, "--epochs", 300, "--best", 1e-9, "--worst", 1e-8]
    assert "> 1e-08" in cli("tolerance", "sampler.pedestal", *options).stdout
    assert "no effect" in cli("tolerance", "sampler.pedestal", "--method", "raw", *options).stderr


def test_a_table_changes_the_default_and_not_ideal_parts():
    changes = {"device": {"read_noise": 0.1}, "sampler": {"refresh": 3}, "clamp": {"eta": 0.5}}
    in_a_variant = ladder.Protocol(variants={"default": changes}).conditions
    assert ladder.Protocol(**changes).conditions == in_a_variant
    assert in_a_variant["default"].device.output_offset_spread == 2.3


def test_a_variant_takes_a_card_and_a_sweep_an_array():
    law = {"kind": "card", "file": ".model n nmos (vto=0.5)"}
    protocol = ladder.Protocol(variants={"a": {"law": law}}, sweep={"pulse": np.array([0.1, 0.2])})
    assert [(c.law.threshold, c.pulse) for c in protocol.conditions.values()] == [
        (0.5, 0.1),
        (0.5, 0.2),
    ]


def test_tables_of_a_selection(result):
    whole, edges = ladder.summary(result), result["edges"].values[-1]
    part = ladder.summary(result.sel(edges=edges, arm="static").squeeze())
    [expected] = whole.query("edges == @edges and method == 'static'")["final_error_high"]
    assert part["final_error_high"].tolist() == pytest.approx([expected])
    with pytest.raises(clln.InputError, match="a tolerance search"):
        ladder.tolerance_table(result)


def test_a_report_keeps_the_tables_of_a_ladder_beside_it(result, cli, tmp_path):
    clln.save(result, tmp_path / "other.h5")
    (tmp_path / "summary.csv").write_text("mine")
    assert cli("report", "other.h5").returncode == 0
    assert (tmp_path / "summary.csv").read_text() == "mine"
    assert len(pd.read_csv(tmp_path / "other-summary.csv")) == len(ladder.summary(result))


def test_a_refused_run_does_not_commit_its_folder(tmp_path):
    small = ladder.Protocol(sizes=[4], methods=["raw"], radii=[0.46], draws=1, epochs=2)
    for refused in (small.replace(epochs=3), small.replace(sizes=[4, 8], draws=5)):
        with pytest.raises(clln.InputError, match="GB"):
            ladder.run(refused, tmp_path, memory=1e-6)
        assert ladder.run(small, tmp_path).identical(ladder.run(small))


def test_an_allowance_is_a_share():
    with pytest.raises(clln.InputError, match="less than 1"):
        ladder.Search(parameter="device.read_noise", allowance=2)


def test_a_count_that_fails_between_two_that_pass_sets_the_limit():
    protocol = ladder.Protocol(sizes=[4], methods=["sdil-cds", "clean"], draws=1, epochs=200)
    found = ladder.tolerance(ladder.Search(parameter="sampler.refresh", best=6, worst=14), protocol)
    swept = ladder.run(protocol.replace(sweep={"sampler.refresh": range(6, 15)}))["final_error"]
    yields = (swept.sel(arm="sdil-cds") <= swept.sel(arm="clean")).mean(["task", "draw"])
    passes = (yields >= 0.9).values.ravel()
    assert (passes[0], passes.all(), passes[-1]) == (True, False, True)
    assert ladder.tolerance_table(found)["limit"].item() == pytest.approx(5 + passes.argmin())
    with pytest.raises(clln.InputError, match=r"device\.read_noise"):
        ladder.Search(parameter="read_noise")


def test_intervals_are_percentiles_of_what_is_defined():
    resampled = np.random.default_rng(0).normal(size=(3, 2001))
    resampled[1, 5::3], resampled[2] = np.inf, np.nan
    expected = [np.percentile(row[np.isfinite(row)][1:], [2.5, 97.5]) for row in resampled[:2]]
    found = statistics.intervals(resampled)
    assert found[:2, 1:] == pytest.approx(np.array(expected))
    assert np.isnan(found[2]).all()


def test_one_run_has_no_interval():
    one = {"sizes": [4], "radii": [0.46], "rotations": [0], "draws": 1, "epochs": 2}
    table = clln.ladder.summary(clln.ladder.run(clln.ladder.Protocol(**one)))
    assert table["final_error"].notna().all()
    assert table[["final_error_low", "final_error_high"]].isna().all(axis=None)
