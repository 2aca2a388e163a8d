"""The teaching channel, alone and inside each track."""

import numpy as np
import pytest
import torch

from clln import digital
from clln.digital.noise import unit_noise

SHAPES = pytest.mark.parametrize("shape", [(30,), (6, 4, 5)], ids=["dense", "convolution"])
MODELS = {
    "dualprop": {"hidden": [12, 9]},
    "ep": {"hidden": [12, 9]},
    "resnet": {"width": 3},
    "sdil": {"stages": [[4]], "hidden": [9]},
}


def rms(values):
    return float(values.square().mean().sqrt())


def draw(shape, seed):
    generator = torch.Generator().manual_seed(seed)
    signal, soma = torch.randn(2, 400, *shape, dtype=torch.float64, generator=generator)
    return 0.01 * signal, soma.relu()


def calibrated(shape, arm, **corruption):
    signal, soma = draw(shape, 0)
    channel = digital.Channel([shape], signal, arm, digital.Corruption(**corruption), seed=3)
    with channel.calibration():
        assert channel(0, signal, soma) is signal
    return channel


def added(channel, shape, seed=0):
    """What the channel adds to a signal, in units of the signal's RMS."""
    signal, soma = draw(shape, seed)
    kept = signal.clone(), soma.clone()
    reading = channel(0, signal, soma)
    torch.testing.assert_close((signal, soma), kept, rtol=0, atol=0)
    return (reading - signal) / rms(signal)


def by_cell(values):
    return values.transpose(0, 1).flatten(1).numpy()


@SHAPES
@pytest.mark.parametrize("bias", ["affine", "curved", "crosstalk", "task-only"])
@pytest.mark.parametrize("arm", ["raw", "noise"])
def test_the_bias_has_the_stated_rms(shape, bias, arm):
    channel = calibrated(shape, arm, strength=2.5, read_noise=0, bias=bias)
    error = added(channel, shape)
    assert rms(error) == pytest.approx(2.5, rel=1e-12)
    assert (np.abs(by_cell(error).mean(1)).max() < 1) == (arm == "noise")


@SHAPES
@pytest.mark.parametrize(("arm", "size"), [("raw", 1), ("sdil", 2**0.5), ("sdil-fitted", 1)])
def test_read_noise_and_its_doubling_by_a_paired_sample(shape, arm, size):
    channel = calibrated(shape, arm, strength=0 if arm == "raw" else 4, read_noise=0.1)
    first, second = added(channel, shape), added(channel, shape)
    assert rms(first) == pytest.approx(0.1 * size, rel=0.03)
    assert abs(np.corrcoef(first.flatten(), second.flatten())[0, 1]) < 0.04


def test_a_cells_noise_is_gaussian_and_white_in_time():
    like = torch.zeros(7, 3, dtype=torch.float64)
    series = np.array(
        [float(unit_noise(like, lambda n=step: ("test", n))[2, 1]) for step in range(5000)]
    )
    assert (series.mean(), series.std()) == pytest.approx((0, 1), abs=0.05)
    assert (series**4).mean() == pytest.approx(3, abs=0.4)
    assert abs(series[1:] @ series[:-1]) / 5000 < 0.05


def test_noise_does_not_depend_on_the_memory_layout():
    like = torch.zeros(2, 3, 4, 5)
    last = like.contiguous(memory_format=torch.channels_last)
    assert torch.equal(unit_noise(like, tuple), unit_noise(last, tuple))


@SHAPES
@pytest.mark.parametrize("bias", ["curved", "crosstalk"])
def test_the_predictor_is_each_cells_least_squares_line(shape, bias):
    raw, fitted = (
        added(calibrated(shape, arm, read_noise=0, bias=bias), shape, seed=1)
        for arm in ("raw", "sdil-fitted")
    )
    for soma, before, after in zip(*map(by_cell, (draw(shape, 1)[1], raw, fitted)), strict=True):
        line = np.polyval(np.polyfit(soma, before, 1), soma)
        np.testing.assert_allclose(after, before - line, atol=1e-4)
    assert rms(fitted) > 1


@SHAPES
def test_static_removes_only_the_first_batchs_mean(shape):
    raw, static = (calibrated(shape, arm, read_noise=0) for arm in ("raw", "static"))
    first = by_cell(added(raw, shape))
    np.testing.assert_allclose(
        by_cell(added(static, shape)), first - first.mean(1, keepdims=True), atol=1e-12
    )
    signal, soma = draw(shape, 0)
    assert np.abs(by_cell(static(0, signal, soma + 1) - signal).mean(1)).max() > 0.01


@SHAPES
def test_norm_matching_keeps_raws_direction(shape):
    signal, soma = draw(shape, 1)
    raw, matched = (
        calibrated(shape, arm, read_noise=0)(0, signal, soma).flatten(1)
        for arm in ("raw", "norm-matched")
    )
    torch.testing.assert_close(matched.norm(dim=1), signal.flatten(1).norm(dim=1))
    torch.testing.assert_close(torch.cosine_similarity(raw, matched), torch.ones(400).double())


def test_fitting_on_task_readings_removes_the_instruction_too():
    soma = draw((30,), 1)[1]
    signal = 0.01 * (soma + 1)
    neutral, task = (
        calibrated((30,), arm, read_noise=0)(0, signal, soma)
        for arm in ("sdil-fitted", "task-fitted")
    )
    assert rms(neutral - signal) < 1e-4 * rms(signal)
    assert rms(task) < 1e-4 * rms(signal)


def test_a_silent_cell_gets_no_wild_slope():
    channel = calibrated((30,), "sdil-fitted")
    signal, soma = draw((30,), 1)
    for resting in (torch.zeros_like(soma), soma * (torch.arange(30) > 0)):
        assert rms(channel(0, signal, resting + 1e-3, resting) - signal) < 0.2 * rms(signal)


@pytest.mark.parametrize(
    ("arm", "reads"),
    {"raw": 0, "noise": 0, "static": 1, "sdil": 3, "sdil-fitted": 3, "norm-matched": 3}.items(),
)
def test_neutral_reads_are_counted(arm, reads):
    channel = calibrated((30,), arm)
    for seed in range(3):
        added(channel, (30,), seed)
    assert channel.counts.neutral_reads == reads * 400 * 30


def untaught(track, arm, device="cpu", **corruption):
    protocol = digital.Protocol(
        track=track, model=MODELS[track], corruption=corruption, training={"decay": 0}
    )
    return protocol.learner(arm, 0, (1, 8, 8)).to(device, torch.float64)


def taught(track, arm, device="cpu", state=None, **corruption):
    learner = untaught(track, arm, device, **corruption)
    if state:
        learner.load_state_dict(state)
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(40, 1, 8, 8, dtype=torch.float64, generator=generator)
    learner.teach(inputs.to(device), torch.arange(40, device=device) % 10)
    return learner


def change(learner, clean):
    both = zip(learner.model.parameters(), clean.model.parameters(), strict=True)
    return max(float((a.grad.cpu() - b.grad).norm() / b.grad.norm()) for a, b in both)


@pytest.mark.parametrize("track", MODELS)
def test_noiseless_subtraction_gives_the_clean_update(track):
    """By construction, except in EP, whose mean state is not quite its resting one."""
    clean, gap = taught(track, "clean"), 0.2 if track == "ep" else 1e-12
    for arm in ("sdil", "sdil+curved", "sdil+crosstalk"):
        assert change(taught(track, arm, read_noise=0), clean) < gap
    assert change(taught(track, "sdil-fitted", read_noise=0), clean) < max(gap, 1e-3)
    for arm in ("raw", "sdil+task-only"):
        assert change(taught(track, arm, read_noise=0), clean) > 3


@pytest.mark.parametrize("track", MODELS)
def test_calibration_is_clean_and_leaves_no_trace(track):
    clean, raw, sdil = (taught(track, arm) for arm in ("clean", "raw", "sdil"))
    torch.testing.assert_close(
        raw.channel.cells.state_dict(), sdil.channel.cells.state_dict(), rtol=0, atol=0
    )
    torch.testing.assert_close(raw.model.state_dict(), clean.model.state_dict(), rtol=0, atol=0)
    assert raw.counts == clean.counts


@pytest.mark.parametrize(("arm", "strength"), [("clean", 4), ("raw", 4), ("static", 0)])
def test_weights_from_another_channel_get_this_ones_faults(arm, strength):
    earlier = taught("dualprop", arm, strength=strength).state_dict()
    loaded, fresh = (taught("dualprop", "static", state=s, read_noise=0) for s in (earlier, None))
    assert change(loaded, fresh) == 0


CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@CUDA
@pytest.mark.parametrize("track", MODELS)
@pytest.mark.parametrize("arm", ["sdil", "sdil-fitted"])
def test_cuda_agrees_with_the_cpu(track, arm):
    assert change(taught(track, arm, "cuda"), taught(track, arm)) < 1e-9


@CUDA
@pytest.mark.parametrize("track", MODELS)
@pytest.mark.parametrize("arm", ["bp", "noise", "static", "norm-matched", "sdil-fitted+curved"])
def test_a_cuda_graph_repeats_the_cpus_steps(track, arm):
    learners = [untaught(track, arm, device) for device in ("cpu", "cuda")]
    inputs = torch.randn(11, 40, 1, 8, 8, dtype=torch.float64)
    losses = []
    for learner, device in zip(learners, ("cpu", "cuda"), strict=True):
        teacher = digital.Graphed(learner)
        optimizer = torch.optim.SGD(learner.parameters(), lr=0.01, momentum=0.9)
        for step, batch in enumerate(inputs.to(device)):
            size = 30 if step in (5, 6) else 40
            losses.append(teacher.teach(batch[:size], (torch.arange(size) % 10).to(device)))
            optimizer.step()
    assert [*map(float, losses[11:])] == pytest.approx([*map(float, losses[:11])], rel=1e-7)
    assert change(*learners[::-1]) < 1e-7
    assert learners[0].channel.get_extra_state() == learners[1].channel.get_extra_state()
    assert any(teacher._graphs.values())


@CUDA
def test_a_gpu_does_not_round_away_the_difference_of_phases():
    protocol = digital.Protocol(track="ep", model={"stages": [[64], [128]], "hidden": []})
    single, double = (protocol.learner("clean", 0, (1, 28, 28)) for _ in range(2))
    inputs, labels = torch.randn(50, 1, 28, 28), torch.arange(50) % 10
    single.cuda().teach(inputs.cuda(), labels.cuda())
    double.double().teach(inputs.double(), labels)
    assert change(single, double) < 0.02
