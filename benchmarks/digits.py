"""Test accuracy on the digits: `python benchmarks/digits.py`.

For each of five stratified 80/20 splits, the margin and the pulse are chosen on eight validation
splits of its training samples alone. Only then are its test samples judged.
"""

import itertools
import time

import numpy as np

import clln

MARGINS = (3e-3, 5e-3, 8e-3)
PULSES = (1e-3, 3e-3)
ARMS = {
    "ideal": {},
    "nominal, raw": {"device": "nominal"},
    "nominal, static": {"device": "nominal", "correction": "static"},
    "nominal, SDIL": {"device": "nominal", "correction": "neutral"},
}

experiment = clln.Experiment.load("digits")


def accuracy(tasks, pulse, **options):
    settings = experiment.training | {"pulse": pulse, **options}
    return 1 - clln.train(experiment.network, tasks, **settings)["test_error"].mean().item()


def validation_accuracy(split, margin, pulse):
    task = clln.tasks.digits(split, margin)
    return accuracy(
        [task.split(0.2, seed).replace(name=f"fold {seed}") for seed in range(8)], pulse
    )


def main():
    print(f"| split | margin, mV | pulse, ms | {' | '.join(ARMS)} | s to train |")
    print("|---" * (4 + len(ARMS)) + "|")
    table = []
    for split in range(5):
        grid = itertools.product(MARGINS, PULSES)
        margin, pulse = max(grid, key=lambda setting, s=split: validation_accuracy(s, *setting))
        task, start = clln.tasks.digits(split, margin), time.perf_counter()
        table.append([accuracy(task, pulse, **options) for options in ARMS.values()])
        seconds = (time.perf_counter() - start) / len(ARMS)
        scores = " | ".join(f"{score:.2%}" for score in table[-1])
        print(
            f"| {split} | {1e3 * margin:g} | {1e3 * pulse:g} | {scores} | {seconds:.1f} |",
            flush=True,
        )
    print(f"| mean | | | {' | '.join(f'{score:.2%}' for score in np.mean(table, axis=0))} | |")


if __name__ == "__main__":
    main()
