"""Trains a small network on scikit-learn's handwritten digits: python examples/train_digits.py

The data is the UCI "Optical Recognition of Handwritten Digits" set (E. Alpaydin and C. Kaynak).
"""

import argparse

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import ndres as nd

HIDDEN, BATCH, RATE, MOMENTUM = 128, 64, 0.2, 0.9


def new_parameters(rng: np.random.Generator) -> list[nd.NDArray]:
    parameters = []
    for inputs, outputs in [(64, HIDDEN), (HIDDEN, 10)]:
        weights = rng.normal(0, (2 / inputs) ** 0.5, (inputs, outputs))
        parameters += [nd.array(weights, nd.float32), nd.zeros(outputs, nd.float32)]
    for parameter in parameters:
        parameter.requires_grad = True
    return parameters


def scores(parameters: list[nd.NDArray], images: nd.NDArray) -> nd.NDArray:
    w1, b1, w2, b2 = parameters
    return nd.maximum(images @ w1 + b1, 0) @ w2 + b2


def step(
    parameters: list[nd.NDArray],
    velocities: list[nd.NDArray],
    images: nd.NDArray,
    labels: nd.NDArray,
    rate: float,
) -> float:
    """One step of gradient descent with momentum. Returns the loss."""
    with nd.NDManager():  # whatever the step makes is released at its end
        with nd.GradientCollector() as collector:
            chances = nd.log_softmax(scores(parameters, images))
            loss = -(chances * nd.one_hot(labels, 10)).sum(axis=1).mean()
            collector.backward(loss)
        for parameter, velocity in zip(parameters, velocities, strict=True):
            velocity[...] = MOMENTUM * velocity + parameter.grad
            parameter -= rate * velocity
        return float(loss)


def train(device: str | None = None, epochs: int = 20) -> tuple[float, list[int]]:
    """The accuracy on held-out images, and the bytes in use after each step."""
    pixels, digits = load_digits(return_X_y=True)
    parts = train_test_split(
        (pixels / 16).astype(np.float32), digits, test_size=0.25, random_state=0, stratify=digits
    )
    rng = np.random.default_rng(0)
    live_bytes = []
    with nd.NDManager(device) as manager:
        images, test_images, labels, test_labels = map(nd.array, parts)
        parameters = new_parameters(rng)
        velocities = [nd.zeros_like(parameter) for parameter in parameters]
        for epoch in range(1, epochs + 1):
            order = rng.permutation(len(images))[: len(images) // BATCH * BATCH]
            rate, losses = RATE * (1 - (epoch - 1) / epochs), []
            for rows in order.reshape(-1, BATCH):
                losses.append(step(parameters, velocities, images[rows], labels[rows], rate))
                live_bytes.append(nd.stats(manager.device)["live_bytes"])
            print(f"epoch {epoch:2}  loss {np.mean(losses):.4f}  {live_bytes[-1]:,} bytes in use")
        guesses = scores(parameters, test_images).argmax(axis=1)
        return float((guesses == test_labels).mean()), live_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small network on handwritten digits.")
    parser.add_argument("--device", help='"cpu" or "opencl"; by default the best one')
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()
    accuracy, _ = train(options.device, options.epochs)
    print(f"accuracy on held-out images: {accuracy:.1%}")


if __name__ == "__main__":
    main()
