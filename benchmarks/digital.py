"""The figures of docs/digital.md.

`python benchmarks/digital.py step` times a ResNet's training step beside plain backpropagation.
`python benchmarks/digital.py fashion` runs the Fashion-MNIST studies, or resumes them, and writes
data/results/digital.csv and docs/figures/digital-*.png.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from clln import digital
from clln.plot.canvas import write_figure

ROOT = Path(__file__).parents[1]
TRACKS = ["dualprop", "ep", "resnet", "sdil"]
ARMS = ["bp", "clean", "raw", "sdil", "sdil-fitted", "sdil+curved", "sdil+crosstalk"]
ARMS += ["sdil-fitted+curved", "sdil-fitted+crosstalk", "sdil+task-only"]
SHAPES = {8: (1, 28, 28), 20: (3, 32, 32), 32: (3, 32, 32), 56: (3, 32, 32)}


def stepper(arm, depth, batch, device):
    """`plain` is the usual torch loop with backpropagation, and none of the learners' code."""
    model = digital.ResNet(SHAPES[depth], depth=depth, width=8 if depth == 8 else 16)
    if arm in ("plain", "bp"):
        trained = model if arm == "plain" else digital.Backprop(model)
    else:
        trained = digital.KolenPollack(model, arm=arm)
    trained.to(device)
    teacher = None if arm == "plain" else digital.Graphed(trained)
    optimizer = torch.optim.SGD(trained.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4)
    images = torch.randn(batch, *SHAPES[depth], device=device)
    labels = torch.randint(10, (batch,), device=device)
    repeats = 10 if images.is_cuda else 1  # a GPU works while Python goes on to the next step

    def step():
        start = time.perf_counter()
        for _ in range(repeats):
            if teacher:
                teacher.teach(images, labels)
            else:
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        model.readout.bias.sum().item()  # waits for a GPU
        return (time.perf_counter() - start) / repeats

    step()
    return step


def time_steps(options):
    """The arms take turns. Each figure is the median of the rounds."""
    arms = ["plain", *options.arms]
    print("| depth | plain torch, ms | " + " | ".join(arms[1:]) + " |")
    print("|---" * (len(arms) + 1) + "|")
    for depth in options.depths:
        steps = [stepper(arm, depth, options.batch, options.device) for arm in arms]
        plain, *others = np.transpose([[step() for step in steps] for _ in range(options.rounds)])
        ratios = " | ".join(f"{np.median(times / plain):.2f}x" for times in others)
        print(f"| {depth} | {1e3 * np.median(plain):.1f} | {ratios} |", flush=True)


def studies(track, out, device):
    """Every arm at clean's rate, and then raw at a lower rate of its own."""
    preset = f"{track}-fashion-mnist"
    protocol = digital.Protocol.load(preset, arms=ARMS)
    rates = [float(f"{protocol.training.rates[0] * f:.2g}") for f in (0.1, 0.01, 0.001)]
    slowed = digital.Protocol.load(preset, arms=["raw"], training={"rates": rates})
    return (
        digital.run(protocol, out / preset, device=device),
        digital.run(slowed, out / f"{preset}-slowed", device=device),
    )


def fashion(options):
    tables = []
    for track in TRACKS:
        result, slowed = studies(track, options.out, options.device)
        write_figure(digital.figure(result), ROOT / "docs" / "figures" / f"digital-{track}.png")
        rows = [digital.summary(result), digital.summary(slowed).assign(arm="raw, slowed")]
        tables.append(pd.concat(rows).assign(track=track).set_index("track"))
    table = pd.concat(tables).drop(columns="seconds")
    table.to_csv(ROOT / "data" / "results" / "digital.csv", float_format="%.6g")
    print(table[["arm", "rate", "diverged", "test_accuracy", "minus_clean"]].to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["step", "fashion"])
    parser.add_argument("--depths", nargs="+", type=int, choices=SHAPES, default=[8, 20, 56])
    parser.add_argument("--arms", nargs="+", default=["bp", "clean", "sdil", "sdil-fitted"])
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, default=ROOT / "results")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    (time_steps if options.what == "step" else fashion)(options)


if __name__ == "__main__":
    main()
