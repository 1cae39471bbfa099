"""What the tests of managers and memory share."""

import sys

import ndres as nd

DEEP = 100_000


def make():
    return nd.array([1.0, 2.0, 3.0], device="cpu")


def live_bytes():
    return nd.stats()["live_bytes"]


def this_line():
    return sys._getframe(1).f_lineno


class Model(nd.NDResource):
    def __init__(self, *arrays):
        self.arrays = list(arrays)

    def resource_arrays(self):
        return self.arrays
