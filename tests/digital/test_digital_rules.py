"""The learning rules against autograd and against their own algebra, in float64."""

import copy

import pytest
import scipy.linalg
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from clln import InputError, digital
from clln.digital.perturbation import antithetic

SHAPE = (2, 7, 7)  # odd, so that pooling and strides leave a remainder
MLP = {"hidden": (12, 9, 8)}
CNN = {"stages": ((4, 3), (5,)), "hidden": (8,)}
STACKS = pytest.mark.parametrize("layout", [MLP, CNN], ids=["mlp", "cnn"])


def build(kind, **layout):
    torch.manual_seed(0)
    return kind(SHAPE, **layout).double()


def batch(size=6, seed=1):
    generator = torch.Generator().manual_seed(seed)
    inputs = torch.randn(size, *SHAPE, dtype=torch.float64, generator=generator)
    return inputs, torch.randint(10, (size,), generator=generator)


def true_gradient(model):
    inputs, labels = batch()
    outputs = model(inputs)
    if isinstance(model, digital.EnergyNetwork):
        loss = (outputs - functional.one_hot(labels, 10)).square().sum() / (2 * len(inputs))
    else:
        loss = functional.cross_entropy(outputs, labels)
    return torch.autograd.grad(loss, list(model.parameters()))


def update(learner):
    learner.zero_grad()
    learner.teach(*batch())
    return [parameter.grad.clone() for parameter in learner.model.parameters()]


def distance(found, wanted):
    return max(float((a - b).norm() / b.norm()) for a, b in zip(found, wanted, strict=True))


def miss(learner):
    return distance(update(learner), true_gradient(learner.model))


def pairs(learner):
    weights = [synapses.weight for synapses in learner.model.synapses[1:]]
    return list(zip(weights, learner.feedback, strict=True))


@torch.no_grad()
def tied(learner):
    for weight, feedback in pairs(learner):
        feedback.copy_(weight)
    return learner


NETWORKS = pytest.mark.parametrize(
    ("kind", "layout"),
    [(digital.Stack, MLP), (digital.Stack, CNN), (digital.ResNet, {"depth": 14, "width": 3})],
    ids=["mlp", "cnn", "resnet"],
)


@NETWORKS
def test_backprop_is_autograd(kind, layout):
    assert miss(digital.Backprop(build(kind, **layout))) < 1e-13


@STACKS
@pytest.mark.parametrize(("alpha", "sweeps"), [(0, None), (0, 5)])
def test_dual_propagation_with_relu_is_autograd(layout, alpha, sweeps):
    dyads = digital.Dyads(alpha=alpha, beta=1e-3, sweeps=sweeps)
    assert miss(digital.DualPropagation(build(digital.Stack, **layout), dyads)) < 1e-10


@STACKS
@pytest.mark.parametrize("sweeps", [None, 8])
@pytest.mark.parametrize(("alpha", "order"), [(0.5, 2), (0, 1)])
def test_dual_propagations_order_in_beta(layout, sweeps, alpha, order):
    model = build(digital.Stack, activation="tanh", **layout)
    coarse, fine = (
        miss(digital.DualPropagation(model, digital.Dyads(alpha=alpha, beta=beta, sweeps=sweeps)))
        for beta in (1e-2, 1e-3)
    )
    assert coarse / fine == pytest.approx(10**order, rel=0.1)


def test_dual_propagation_matches_a_literal_twin_at_a_large_nudge():
    model, alpha, beta = build(digital.Stack, **MLP), 0.3, 2.0
    found = update(digital.DualPropagation(model, digital.Dyads(alpha=alpha, beta=beta, sweeps=6)))
    inputs, labels = batch()
    with torch.no_grad():
        layers, plus = model.synapses, [inputs.flatten(1)]
        functions = [torch.relu] * 3 + [torch.clone]
        for layer, f in zip(layers, functions, strict=True):
            plus.append(f(layer(plus[-1])))
        minus, error = list(plus), plus[-1].softmax(1) - functional.one_hot(labels, 10)
        for n in [1, 2, 3, 4] * 6:
            z = layers[n - 1](alpha * plus[n - 1] + (1 - alpha) * minus[n - 1])
            u = -beta * error if n == 4 else (plus[n + 1] - minus[n + 1]) @ layers[n].weight
            plus[n], minus[n] = (functions[n - 1](z + a * u) for a in (1 - alpha, -alpha))
        wanted = [
            -(plus[n + 1] - minus[n + 1]).T @ (alpha * plus[n] + (1 - alpha) * minus[n]) / beta / 6
            for n in range(4)
        ]
    assert distance(found[::2], wanted) < 1e-12


def test_too_few_sweeps_are_refused():
    with pytest.raises(InputError, match="at least 4"):
        digital.DualPropagation(build(digital.Stack, **MLP), digital.Dyads(sweeps=3))


@pytest.mark.parametrize("layout", [{"hidden": (12, 9)}, {"stages": ((3,), (4,)), "hidden": ()}])
@pytest.mark.parametrize(("centred", "order"), [(True, 2), (False, 1)])
def test_equilibrium_propagation_approaches_autograd(layout, centred, order):
    model = build(digital.EnergyNetwork, sweeps=100, **layout)
    coarse, fine = (
        miss(
            digital.EquilibriumPropagation(
                model, digital.Phases(beta=beta, nudged_sweeps=100, centred=centred)
            )
        )
        for beta in (1e-3, 1e-4)
    )
    assert coarse / fine == pytest.approx(10**order, rel=0.1)
    assert fine < 10.0 ** (-3 * order)


def test_relaxation_ends_at_a_minimum_of_the_energy():
    model, (inputs, labels) = build(digital.EnergyNetwork, hidden=(12, 9), sweeps=200), batch()
    targets = functional.one_hot(labels, 10).double()
    with torch.no_grad():
        states = model.relax(model.free(inputs), 200, -0.3, targets).activities
    states = [state.requires_grad_() for state in states]
    energy = -0.3 * (states[-1] - targets).square().sum() / 2
    for layer, below, state in zip(model.synapses, [inputs, *states], states, strict=False):
        energy += (state.square() / 2 - state * layer(below.flatten(1))).sum()
    *hidden, output = torch.autograd.grad(energy, states)
    assert output.abs().max() < 1e-12
    for state, slope in zip(states, hidden, strict=False):
        assert ((state - slope).clamp(0, 1) - state).abs().max() < 1e-12


def test_the_contrast_is_differences_times_means():
    model, (inputs, labels) = build(digital.EnergyNetwork, hidden=(12, 9)), batch()
    found = update(digital.EquilibriumPropagation(model, digital.Phases(beta=0.2)))[::2]
    targets = functional.one_hot(labels, 10).double()
    with torch.no_grad():
        plus, minus = (
            [inputs.flatten(1), *model.relax(model.free(inputs), 15, beta, targets).activities]
            for beta in (0.2, -0.2)
        )
    d = [a - b for a, b in zip(plus, minus, strict=True)]
    m = [(a + b) / 2 for a, b in zip(plus, minus, strict=True)]
    contrast = [plus[n + 1].T @ plus[n] - minus[n + 1].T @ minus[n] for n in range(3)]
    factored = [d[n + 1].T @ m[n] + m[n + 1].T @ d[n] for n in range(3)]
    for wanted in (contrast, factored):
        assert distance(found, [-total / (2 * 0.2 * 6) for total in wanted]) < 1e-12


@NETWORKS
@pytest.mark.parametrize("rule", [digital.KolenPollack, digital.FeedbackAlignment])
def test_tied_feedback_is_autograd(kind, layout, rule):
    learner = rule(build(kind, **layout))
    assert miss(learner) > 0.5
    assert miss(tied(learner)) < 1e-13


class Own(digital.Network):
    def __init__(self, shape, **convolution):
        super().__init__()
        self.first = torch.nn.Conv2d(shape[0], 4, 1)
        self.second = torch.nn.Conv2d(4, 10, 3, padding=1, **convolution)
        self.survey(shape)

    def forward(self, inputs, wiring=digital.Wiring()):  # noqa: B008
        hidden = wiring.tap(0, wiring.through(self.first, inputs).tanh())
        return wiring.through(self.second, hidden).mean((2, 3))


def test_feedback_mirrors_a_users_convolution_or_refuses_it():
    assert miss(tied(digital.KolenPollack(build(Own, groups=2, dilation=2)))) < 1e-13
    with pytest.raises(InputError, match="reflect"):
        digital.KolenPollack(build(Own, padding_mode="reflect"))


@NETWORKS
def test_the_two_correlations_agree(kind, layout):
    learner = digital.KolenPollack(build(kind, **layout), arm="sdil")
    update(learner)
    for weight, feedback in pairs(learner):
        assert distance([feedback.grad], [weight.grad]) < 1e-14


@pytest.mark.parametrize("number", [1, -1], ids=["convolution", "dense"])
def test_the_feedback_update_reads_no_weight(number):
    from clln.digital.feedback import _Reciprocal

    learner = digital.KolenPollack(build(digital.ResNet, depth=8, width=3))
    layer, feedback = learner.model.synapses[number], learner.feedback[min(number, 0)]
    inputs = torch.randn((4, 3, 5, 5) if number == 1 else (4, 12), dtype=torch.float64)
    outputs = _Reciprocal.apply(inputs, layer.weight, layer.bias, feedback, layer)
    signal = torch.randn_like(outputs)
    (before,) = torch.autograd.grad(outputs, feedback, signal, retain_graph=True)
    layer.weight.data.normal_()
    feedback.data.normal_()
    assert torch.equal(torch.autograd.grad(outputs, feedback, signal)[0], before)


@pytest.mark.parametrize(
    "rule",
    [
        digital.KolenPollack,
        digital.FeedbackAlignment,
        digital.DirectFeedbackAlignment,
        digital.LearnedFeedback,
    ],
)
@STACKS
def test_the_way_back_reads_no_forward_weight(rule, layout):
    """The forward weights turn to NaN as soon as the outputs are known."""
    learner = rule(build(digital.Stack, **layout))
    learner.counts.updates = 1  # no probes on this batch
    wanted, error = update(copy.deepcopy(learner)), learner.model.error

    def spoil(outputs, labels):
        for synapses in learner.model.synapses:
            synapses.weight.data.fill_(torch.nan)
        return error(outputs, labels)

    learner.model.error = spoil
    assert distance(update(learner), wanted) == 0


def train(learner, steps, **settings):
    optimizer = torch.optim.SGD(learner.parameters(), **settings)
    for step in range(steps):
        optimizer.zero_grad()
        learner.teach(*batch(seed=step))
        optimizer.step()


@NETWORKS
def test_tied_weights_stay_tied_and_hold_no_graph(kind, layout):
    learner = tied(digital.KolenPollack(build(kind, **layout), arm="sdil"))
    start = learner.feedback[0].detach().clone()
    train(learner, 2, lr=0.1, momentum=0.9, weight_decay=0.01)
    assert not torch.equal(learner.feedback[0], start)
    assert all(torch.equal(weight, feedback) for weight, feedback in pairs(learner))
    tensors = [t for p in learner.parameters() for t in (p, p.grad)] + list(learner.buffers())
    assert all(tensor.grad_fn is None for tensor in tensors)


@pytest.mark.parametrize("arm", ["clean", "raw", "noise"])
def test_the_mismatch_decays_whatever_the_signal(arm):
    learner = digital.KolenPollack(build(digital.ResNet, depth=8, width=3), arm=arm)
    start = [(weight - feedback).detach() for weight, feedback in pairs(learner)]
    train(learner, 5, lr=0.05, momentum=0.9, weight_decay=0.2)
    share, velocity = 1.0, 0.0
    for _ in range(5):
        velocity = 0.9 * velocity + 0.2 * share
        share -= 0.05 * velocity
    found = [(weight - feedback).detach() for weight, feedback in pairs(learner)]
    assert distance(found, [share * mismatch for mismatch in start]) < 1e-14


def test_with_one_hidden_layer_dfa_is_fa():
    model = build(digital.Stack, hidden=(12,))
    layered, direct = digital.FeedbackAlignment(model), digital.DirectFeedbackAlignment(model)
    direct.feedback[0].copy_(layered.feedback[0])
    assert distance(update(direct), update(layered)) < 1e-14


@STACKS
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_learned_feedback_is_dfa_with_no_autograd(layout, activation, monkeypatch):
    model = build(digital.Stack, activation=activation, **layout)
    wanted = update(digital.DirectFeedbackAlignment(model))
    monkeypatch.delattr(torch.autograd, "grad")
    with torch.inference_mode():
        assert distance(update(digital.LearnedFeedback(model)), wanted) < 1e-13


@pytest.mark.parametrize("sigma", [1e-2, 1, 30])
def test_hadamard_probes_give_a_quadratics_gradient(sigma):
    torch.manual_seed(0)
    mixing, activity = torch.randn(8, 5).double(), torch.randn(3, 8).double()
    probes = torch.tensor(scipy.linalg.hadamard(8)).double()
    estimates = [
        antithetic(lambda h: (h @ mixing).square().sum(1) / 2, activity, probe.expand(3, 8), sigma)
        for probe in probes
    ]
    assert distance([sum(estimates) / 8], [activity @ mixing @ mixing.T]) < 1e-12


def test_probes_teach_the_feedback_the_readouts_weights():
    model = build(digital.Stack, hidden=(8,))
    learner = digital.LearnedFeedback(model, digital.Probing(interval=2, feedback_rate=0.5))
    for step in range(300):
        learner.teach(*batch(200, seed=step))
    readout = model.synapses[-1].weight.detach()
    learned, wanted = (w - w.mean(0) for w in (learner.feedback[0], readout))  # errors sum to zero
    assert distance([learned], [wanted]) < 0.2
    assert learner.counts.loss_queries == 150 * 2 * 200


LEARNERS = {
    "bp": lambda: digital.Backprop(build(digital.Stack, **CNN)),
    "bp-energy": lambda: digital.Backprop(build(digital.EnergyNetwork, sweeps=50, **CNN)),
    "fa": lambda: digital.FeedbackAlignment(build(digital.ResNet, depth=8, width=3)),
    "kp": lambda: digital.KolenPollack(build(digital.ResNet, depth=8, width=3)),
    "dfa": lambda: digital.DirectFeedbackAlignment(build(digital.ResNet, depth=8, width=3)),
    "own": lambda: digital.LearnedFeedback(build(digital.Stack, **CNN)),
    "dp": lambda: digital.DualPropagation(build(digital.Stack, **CNN)),
    "dp-sweeps": lambda: digital.DualPropagation(
        build(digital.Stack, **CNN), digital.Dyads(alpha=0.5, sweeps=6)
    ),
    "ep": lambda: digital.EquilibriumPropagation(build(digital.EnergyNetwork, **CNN)),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_multiply_adds_agree_with_torchs_counter(name):
    learner = LEARNERS[name]()
    in_place = {torch.ops.aten.addmm_: lambda _, a, b, **__: 2 * a[0] * a[1] * b[1]}
    with FlopCounterMode(display=False, custom_mapping=in_place) as counter:
        learner.teach(*batch())
    slack = 0.1 if name == "bp-energy" else 0  # autograd skips the sweeps' loose ends
    assert learner.counts.multiply_adds == pytest.approx(counter.get_total_flops() / 2, rel=slack)


@pytest.mark.parametrize("name", LEARNERS)
def test_teach_accumulates_like_backward_and_skips_frozen_weights(name):
    learner = LEARNERS[name]()
    learner.counts.updates = 1
    once = update(learner)
    loss = learner.teach(*batch())
    assert distance([p.grad for p in learner.model.parameters()], [2 * g for g in once]) < 1e-14
    assert loss.shape == ()
    assert not loss.requires_grad
    learner.zero_grad()
    frozen = learner.model.synapses[0].requires_grad_(False)
    learner.teach(*batch())
    assert frozen.weight.grad is None
    assert distance([learner.model.synapses[-1].weight.grad], [once[-2]]) < 1e-14


def test_alignment_is_the_cosine_and_changes_nothing():
    learner = digital.KolenPollack(build(digital.ResNet, depth=8, width=3), arm="sdil")
    before = copy.deepcopy(learner.state_dict())
    cosines = digital.alignment(learner, *batch())
    torch.testing.assert_close(learner.state_dict(), before, rtol=0, atol=0)
    own, true = update(learner)[0].flatten(), true_gradient(learner.model)[0].flatten()
    assert cosines[0] == pytest.approx(float(own @ true / own.norm() / true.norm()))
    assert cosines[-1] == pytest.approx(1)
    assert len(cosines) == 8


@pytest.mark.parametrize(("depth", "weights"), [(20, 269_722), (32, 464_154), (56, 853_018)])
def test_resnets_have_their_usual_sizes(depth, weights):
    model = digital.ResNet((3, 32, 32), depth=depth)
    assert sum(parameter.numel() for parameter in model.parameters()) == weights


def test_one_hot_labels_are_refused():
    with pytest.raises(InputError, match="one class number for each"):
        LEARNERS["ep"]().teach(batch(10)[0], torch.eye(10).long())


def test_a_rule_names_the_network_that_it_needs():
    with pytest.raises(InputError, match=r"Give it a clln\.digital\.Stack"):
        digital.DualPropagation(digital.ResNet(SHAPE, depth=8))
