"""Solve Poisson's equation on the unit square by conjugate gradients on a CSR matrix.

python examples/solve_poisson.py [--device opencl] [--side 300]
"""

import argparse
import time

import numpy as np

import ndres as nd


def laplacian(side: int) -> nd.sparse.csr_array:
    """Minus the five-point Laplacian on side by side inner points, with zero on the boundary."""
    point = np.arange(side * side).reshape(side, side)
    first = np.concatenate([point[:, :-1], point[:-1]], axis=None)
    second = np.concatenate([point[:, 1:], point[1:]], axis=None)
    row = np.concatenate([point, first, second], axis=None)
    col = np.concatenate([point, second, first], axis=None)
    weights = np.where(row == col, 4.0, -1.0) * (side + 1) ** 2
    return nd.sparse.csr_array((weights, (row, col)), device="cpu")


def charges(side: int) -> np.ndarray:
    """The right-hand side: a positive and a negative blob."""
    y, x = np.mgrid[1 : side + 1, 1 : side + 1] / (side + 1)
    blobs = [np.exp(-80 * ((x - a) ** 2 + (y - b) ** 2)) for a, b in ((0.3, 0.4), (0.7, 0.65))]
    return (blobs[0] - blobs[1]).ravel()


@nd.scoped
def conjugate_gradients(
    a: nd.sparse.SparseArray, b: nd.NDArray, tolerance: float = 1e-8
) -> tuple[nd.NDArray, int]:
    """The x with a @ x = b, for a symmetric positive definite `a`; and the number of steps."""
    x, residual, direction = nd.zeros_like(b), b.copy(), b.copy()
    error = (residual * residual).sum()
    enough = float(error) * tolerance**2
    for step in range(10 * len(b)):
        if float(error) <= enough:
            return x, step
        image = a @ direction
        length = error / (direction * image).sum()
        # The two updates and the sum run as one pass over memory.
        x += length * direction
        residual -= length * image
        error, before = (residual * residual).sum(), error
        direction = residual + (error / before) * direction
    raise ArithmeticError("conjugate gradients did not converge")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="default: the best one")
    parser.add_argument("--side", type=int, default=300, help="grid points along each side")
    options = parser.parse_args(arguments)
    if options.side < 1:
        parser.error("--side must be positive")

    with nd.NDManager(options.device) as manager:
        a = laplacian(options.side).to_device(manager.device)
        b = nd.array(charges(options.side))
        print(a)
        start = time.perf_counter()
        x, steps = conjugate_gradients(a, b)
        residual = float(nd.linalg.norm(a @ x - b) / nd.linalg.norm(b))
        seconds = time.perf_counter() - start
        print(f"{steps} steps in {seconds:.2f} s, relative residual {residual:.1e}")
        print(f"the potential lies between {float(x.min()):.6f} and {float(x.max()):.6f}")


if __name__ == "__main__":
    main()
