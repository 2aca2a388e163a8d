"""Protocols, studies, their folders, and the command."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import torch
import xarray as xr
from typer.testing import CliRunner

import clln
from clln import InputError, StoreError, digital
from clln.cli import app
from clln.digital import study
from clln.digital.folder import claim
from clln.digital.protocol import PRESETS, Training
from clln.digital.tracks import TRACKS
from clln.digital.training import Run
from clln.spec import built_in


def small(track="dualprop", **changes):
    training = {"epochs": 2, "batch": 200} | changes.pop("training", {})
    changes = {"arms": ["clean", "sdil"], "seeds": 1, "training": training} | changes
    return digital.Protocol.load(f"{track}-digits", **changes)


def untimed(result):
    return result.drop_vars("seconds")


@pytest.fixture(autouse=True)
def _digits_read_once(monkeypatch, data=digital.load_data()):  # noqa: B008
    monkeypatch.setattr(study, "load_data", lambda *_, **__: data)


@pytest.mark.parametrize("track", TRACKS)
def test_sdil_restores_what_the_bias_takes(track):
    protocol = small(track, arms=["clean", "raw", "sdil"], training={"epochs": 8, "batch": 50})
    clean, raw, sdil = digital.summary(digital.run(protocol))["test_accuracy"]
    assert clean > 0.88
    assert abs(sdil - clean) < 0.04
    assert raw < clean - (0.04 if track == "ep" else 0.3)  # saturated units still make features


@pytest.mark.parametrize("name", built_in(PRESETS))
def test_every_preset_builds_and_survives_its_description(name):
    protocol = digital.Protocol.load(name)
    assert name == f"{protocol.track}-{protocol.dataset}"
    assert digital.Protocol(**json.loads(json.dumps(protocol.describe()))) == protocol
    if protocol.dataset == "cifar10":
        learner = protocol.learner("sdil-fitted", 0, (3, 32, 32))
        assert len(protocol.training.layer_rates or learner.model.synapses) == len(
            learner.model.synapses
        )
        if protocol.track in ("resnet", "sdil"):  # the other two take seconds for one step
            assert learner.teach(torch.randn(2, 3, 32, 32), torch.tensor([1, 2])).isfinite()


def test_schedules():
    steps, warm = Training(schedule="steps"), Training(warmup=0.2)
    assert [steps.factor(e / 200) for e in (99, 100, 149, 150)] == pytest.approx(
        [1, 0.1, 0.1, 0.01]
    )
    assert [warm.factor(done) for done in (0, 0.2, 0.6, 1)] == pytest.approx([0.04, 1, 0.5, 0])


def test_layer_rates_scale_each_layer_and_its_feedback():
    moves, data = [], digital.load_data()
    for multiples in ([1] * 8, range(1, 9)):
        training = {"epochs": 1, "batch": 1198, "layer_rates": list(multiples)}
        run = Run(small("resnet", training=training), data, "clean", 0.1, 0)
        weights = [layer.weight for layer in run.learner.model.synapses] + [*run.learner.feedback]
        before = [weight.detach().clone() for weight in weights]
        run.finish(lambda _: None)
        moves.append([float((a.detach() - b).norm()) for a, b in zip(weights, before, strict=True)])
    np.testing.assert_allclose(np.divide(*moves[::-1]), [*range(1, 9), *range(2, 9)], rtol=1e-3)


@pytest.mark.parametrize("track", TRACKS)
def test_an_interrupted_study_resumes_bit_for_bit(track, tmp_path):
    protocol, shares = small(track, arms=["static", "sdil-fitted"], training={"augment": True}), []

    def interrupt(share):
        if share > 0.7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        digital.run(protocol, tmp_path, progress=interrupt)
    resumed = digital.run(protocol, tmp_path, progress=shares.append)
    assert min(shares) == 0.75
    xr.testing.assert_identical(untimed(resumed), untimed(digital.run(protocol)))
    xr.testing.assert_identical(clln.load(tmp_path / "digital.h5"), resumed)


@pytest.fixture
def tested(monkeypatch):
    """The learners that met the test set."""
    met = []

    def accuracy(learner, split):
        met.append(learner)
        return digital.accuracy(learner, split)

    monkeypatch.setattr(study, "accuracy", accuracy)
    return met


def test_validation_chooses_the_rate_and_the_test_set_is_read_once(tmp_path, tested):
    protocol = small(arms=["sdil"], seeds=2, training={"rates": [1e-5, 0.05, 1e9]})
    trial = digital.run(protocol, tmp_path, test=False)
    assert not tested
    assert trial["test_accuracy"].isnull().all()
    assert not list(tmp_path.glob("**/*.h5"))
    for _ in range(2):
        result = digital.run(protocol, tmp_path, progress=pytest.fail)
    assert len(tested) == 2
    assert (result["rate"] == 0.05).all()
    assert result["validation_accuracy"].equals(trial["validation_accuracy"])


def test_a_study_grows_and_is_never_overwritten(tmp_path, tested):
    first = digital.run(small(), tmp_path)
    wider = small(arms=["bp", "sdil", "clean"], seeds=2)
    grown = digital.run(wider, tmp_path)
    assert len(tested) == 6
    xr.testing.assert_equal(grown.sel(arm=first["arm"], seed=[0]), first)
    files = {path: path.read_bytes() for path in tmp_path.glob("**/*.*")}
    for other, message in [
        (small(), "its arms include 'bp'"),
        (wider.replace(seeds=1), "it has 2 seeds"),
        (wider.replace(corruption={"strength": 2}), "corruption.strength is 4.0 there and 2.0"),
    ]:
        with pytest.raises(StoreError, match=message):
            digital.run(other, tmp_path)
    with pytest.raises(StoreError, match="data is"), claim(tmp_path, wider, "other images"):
        pass
    assert files == {path: path.read_bytes() for path in tmp_path.glob("**/*.*")}


@pytest.mark.parametrize("name", ["digital.csv", "settings.json"])
def test_someone_elses_files_are_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(StoreError, match=name):
        digital.run(small(), tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_a_folder_takes_one_process_at_a_time(tmp_path):
    with claim(tmp_path, small(), "images"), pytest.raises(StoreError, match="Another process"):
        digital.run(small(), tmp_path)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("damage", ["cut", "flipped", "code"])
def test_a_bad_checkpoint_is_set_aside_and_never_executed(tmp_path, damage):
    protocol = small(arms=["sdil"])
    wanted = digital.run(protocol, tmp_path, test=False)
    (path,) = tmp_path.glob("runs/*.pt")
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 64
    path.write_bytes(content[:-100] if damage == "cut" else content)
    if damage == "code":
        torch.save({"learner": Trap(tmp_path / "ran")}, path)
    xr.testing.assert_equal(untimed(digital.run(protocol, tmp_path, test=False)), untimed(wanted))
    assert path.with_suffix(".damaged").exists()
    assert not (tmp_path / "ran").exists()
    torch.save({"learner": {}}, path)
    with pytest.raises(StoreError, match="not a checkpoint of this run"):
        digital.run(protocol, tmp_path)


def test_the_interval_over_seeds_is_students():
    result = digital.run(small(seeds=3))
    clean, sdil = result["test_accuracy"].values
    ends = ["minus_clean_low", "minus_clean_high"]
    wanted = scipy.stats.ttest_rel(sdil, clean).confidence_interval()
    assert digital.summary(result)[ends].iloc[1].tolist() == pytest.approx(wanted)
    assert digital.summary(result.isel(seed=[0]))[ends].isna().all(axis=None)


def test_threads_are_set_for_the_study_alone():
    seen = set()
    digital.run(small(arms=["bp"]), workers=2, progress=lambda _: seen.add(torch.get_num_threads()))
    assert (seen, torch.get_num_threads()) == ({2}, 1)


def test_a_diverged_run_is_recorded_as_diverged(tmp_path, tested):
    result = digital.run(small(training={"rates": [1e9]}), tmp_path)
    assert result["diverged"].all()
    assert result["test_accuracy"].isnull().all()
    assert not tested
    table = digital.summary(result)
    assert table[["diverged", "test_accuracy"]].values.tolist() == [[1, 0.1]] * 2
    assert "1 of 1 diverged" in [text.get_text() for text in digital.figure(result).axes[0].texts]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('base = "ep"', "Unknown base 'ep'"),
        ('track = "resnet"\nmodel = {depth = 21}', r"6n \+ 2"),
        ('track = "resnet"', "training.decay is missing"),
        ('track = "dualprop"\nmodel = {depth = 20}', "model: Unknown key 'depth'"),
        ('track = "ep"\narms = ["fa"]', "ep has no fa"),
        ('track = "ep"\nrule = {beta = 1}', "no minimum"),
        ('track = "ep"\narms = ["sdil+curvy"]', "Did you mean 'curved'"),
        ('track = "ep"\ntraining = {rate = 0.1}', "Did you mean 'rates'"),
        ('track = "ep"\ntraining = {batch = 5000}', "1,198 training images"),
        ('track = "ep"\ntraining = {layer_rates = [1]}', "Give 2, one for each"),
        ('track = "sdil"\nmodel = {stages = [[2], [2], [2], [2]]}', "cannot be pooled 4 times"),
        ('track = "sdil"\nmodel = {hidden = [100000, 100000]}', "The limit is"),
        ('track = "sdil"\nmodel = {hidden = []}', "no hidden layer"),
    ],
)
def test_a_bad_protocol_is_refused_before_any_file(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        digital.run(tmp_path / "mine.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("device", ["cuda:99", "gpu", "meta"])
def test_an_unusable_device_is_named(device):
    with pytest.raises(InputError, match=f"The device '{device}' cannot be used"):
        digital.run(small(), device=device)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = ["digital", "sdil", "--epochs", "1", "--seeds", "2", "--arms", "dfa,clean,sdil"]
    trial = CliRunner().invoke(app, [*arguments, "--no-test"], catch_exceptions=False)
    assert "validation" in trial.stdout
    assert "test" not in trial.stdout
    printed = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    dfa, clean, sdil = json.loads(printed.stdout)["summary"]
    stored = digital.read("results/sdil-digits")
    assert sdil["test_accuracy"] == pytest.approx(stored["test_accuracy"].sel(arm="sdil").mean())
    assert sdil["minus_clean"] == pytest.approx(sdil["test_accuracy"] - clean["test_accuracy"])
    assert [row["neutral_reads"] for row in (clean, sdil)] == [0, 23 * 50 * 256]
    assert [row["loss_queries"] for row in (dfa, sdil)] == [0, 6 * 50 * 4]
    Path("results/sdil-digits/digital.csv").unlink()
    again = CliRunner().invoke(app, ["report", "results/sdil-digits", "--json"])
    assert again.stdout == printed.stdout
    assert Path("results/sdil-digits/digital.csv").read_text().startswith("arm,runs,diverged")
    assert Path("results/sdil-digits/digital.png").read_bytes().startswith(b"\x89PNG")


def test_the_manuals_own_loop_learns():
    manual = (Path(__file__).parents[2] / "docs" / "digital.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names := {})
    assert digital.accuracy(names["learner"], names["data"].validation) > 0.85
