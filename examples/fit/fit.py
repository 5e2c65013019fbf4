#!/usr/bin/env python3
"""Fits a LoRA adapter and a small selective-scan model, on gradients from `frit.vjp`.

    python examples/fit/fit.py --target=vulkan

Needs only the `frit` package. NumPy makes the data and applies Adam's updates.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import frit

Arrays = dict[str, NDArray[Any]]
generator = np.random.default_rng(0)


def normal(*shape: int, std: float = 1.0) -> NDArray[np.float32]:
    return generator.normal(0, std, shape).astype(np.float32)


def make_lora() -> tuple[Arrays, Arrays]:
    """The data, from a layer that has drifted from `w` by a matrix of rank 4; and the start."""
    x, w = normal(256, 32), normal(32, 24, std=0.2)
    drift = normal(32, 4, std=0.3) @ normal(4, 24, std=0.3)
    data = dict(x=x, w=w, target=x @ (w + drift))
    return data, dict(down=normal(32, 4, std=0.2), up=normal(4, 24, std=0))


def make_scan() -> tuple[Arrays, Arrays]:
    """The data, which are noise and its moving average; and the start."""
    x = normal(4, 128, 8)
    target = x.copy()
    for step in range(1, x.shape[1]):
        target[:, step] += 0.8 * target[:, step - 1]
    shapes = dict(step=(8, 8), rate=(8, 4), write=(8, 4), read=(8, 4), head=(8, 8))
    parameters = {name: normal(*shape, std=0.1) for name, shape in shapes.items()}
    return dict(x=x, target=target), parameters | dict(bias=np.ones(4, np.float32))


def fit(name: str, data: Arrays, parameters: Arrays, target: str, steps: int) -> None:
    source = Path(__file__).with_name(f"{name}.mlir")
    loss_and_gradients = frit.compile(frit.vjp(source, wrt=list(parameters)), target)
    fixed = dict(data, weight=1 / data["target"].size, grad_result0=np.ones((), np.float32))
    means = {key: np.zeros_like(value) for key, value in parameters.items()}
    squares = dict(means)
    for step in range(1, steps + 1):
        loss, *gradients = loss_and_gradients(**fixed, **parameters)
        if step == 1 or step % 25 == 0:
            print(f"{name} step {step:4}: loss {float(loss):.6f}")
        for key, gradient in zip(parameters, gradients, strict=True):
            means[key] = 0.9 * means[key] + 0.1 * gradient
            squares[key] = 0.99 * squares[key] + 0.01 * gradient**2
            mean, square = means[key] / (1 - 0.9**step), squares[key] / (1 - 0.99**step)
            parameters[key] -= 0.03 * mean / (np.sqrt(square) + 1e-8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--target", default="cpu", help="cpu, cuda or vulkan")
    parser.add_argument("--steps", type=int, default=150)
    arguments = parser.parse_args()
    try:
        fit("lora", *make_lora(), arguments.target, arguments.steps)
        fit("scan", *make_scan(), arguments.target, arguments.steps)
    except frit.Error as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
