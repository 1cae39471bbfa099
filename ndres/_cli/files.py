"""The benchmark's files: loading and saving beside NumPy, from the page cache, and compression."""

import functools
import importlib.util
import pickle
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import ndres as nd
from ndres._cli.libraries import Library, Ndres
from ndres._cli.output import Table, format_bytes, format_seconds
from ndres._cli.overheads import best_seconds

SIZES = [16, 100_000, 10_000_000]
MOST_TO_COMPRESS = 1_000_000  # elements, since deflating takes long

Call = Callable[[], Any]


def _cases(folder: Path, host: Any) -> dict[str, tuple[Call, Call]]:
    """Our call and the peer's. Each gives an array, or the path that it has written."""
    x = nd.array(host)
    np.save(folder / "x.npy", host)
    np.savez(folder / "x.npz", x=host)
    np.savez_compressed(folder / "deflated.npz", x=host[:MOST_TO_COMPRESS])

    def load_member(xp: Any, name: str) -> Any:
        with xp.load(folder / name) as archive:
            return archive["x"]

    def save_anew(xp: Any) -> Path:
        path = folder / "new.npy"
        path.unlink(missing_ok=True)
        xp.save(path, x if xp is nd else host)
        return path

    calls: dict[str, Callable[[Any], Any]] = {
        "load .npy": lambda xp: xp.load(folder / "x.npy"),
        "map .npy": lambda xp: xp.load(folder / "x.npy", mmap_mode="r"),
        "load .npz": lambda xp: load_member(xp, "x.npz"),
        "load deflated .npz": lambda xp: load_member(xp, "deflated.npz"),
        "save a new .npy": save_anew,
        "pickle and back": lambda xp: pickle.loads(pickle.dumps(x if xp is nd else host, 5)),
    }
    if host.size > MOST_TO_COMPRESS:
        del calls["load deflated .npz"]
    cases: dict[str, tuple[Call, Call]] = {
        label: (functools.partial(call, nd), functools.partial(call, np))
        for label, call in calls.items()
    }
    if importlib.util.find_spec("safetensors"):
        from safetensors.numpy import load_file, save_file

        path = folder / "x.safetensors"
        save_file({"x": host}, path)
        cases["load .safetensors"] = lambda: nd.load(path)["x"], lambda: load_file(path)["x"]
    return cases


def _time_files(host: Any, seconds: float) -> list[str]:
    print(f"\nFiles of {format_bytes(host.nbytes)}, beside NumPy and the safetensors package")
    table = Table({"call": 18, "ndres": 8, "peer": 8, "vs peer": 0, "": 0})
    wrong = []
    with tempfile.TemporaryDirectory() as folder:
        for label, (ours, theirs) in _cases(Path(folder), host).items():
            found = ours()
            is_right = np.array_equal(np.load(found) if isinstance(found, Path) else found, host)
            wrong += [] if is_right else [f"{label}, {host.size:,}"]
            our_time, their_time = (best_seconds(timeit.Timer(f), seconds) for f in (ours, theirs))
            times = map(format_seconds, (our_time, their_time))
            table.row(label, *times, f"{their_time / our_time:.2f}x", "" if is_right else "WRONG")
    return wrong


def _time_codecs(host: Any, seconds: float) -> list[str]:
    print(f"\nCompressing {format_bytes(host.nbytes)} of float32")
    table = Table({"codec": 8, "size": 7, "compress": 10, "decompress": 10, "error": 7, "": 0})
    x, wrong = nd.array(host), []

    def rate(call: Call) -> str:
        return f"{format_bytes(host.nbytes / best_seconds(timeit.Timer(call), seconds))}/s"

    def decompress(packed: nd.compression.Compressed) -> None:
        nd.sync(packed.decompress())

    for codec in nd.compression.CODECS:
        if codec == "zstd" and not importlib.util.find_spec("zstandard"):
            continue
        packed = nd.compression.compress(x, codec)
        error = np.abs(packed.decompress().to_numpy() - host).max() / np.abs(host).max()
        is_right = error <= (1 / 250 if packed.descriptor.lossy else 0)
        wrong += [] if is_right else [f"compression by {codec}"]
        table.row(
            codec,
            format_bytes(packed.descriptor.compressed_bytes),
            rate(functools.partial(nd.compression.compress, x, codec)),
            rate(functools.partial(decompress, packed)),
            f"{error:.1e}",
            "" if is_right else "WRONG",
        )
    return wrong


def run(ndres: Ndres, peers: list[Library], seconds: float) -> list[str]:
    """Returns the cases with a wrong result."""
    # Readings of two decimals, which compress as measured data does.
    host = np.random.default_rng(0).standard_normal(max(SIZES), "float32").round(2)
    with ndres.scope():
        wrong = [case for size in SIZES for case in _time_files(host[:size], seconds)]
        return wrong + _time_codecs(host[:MOST_TO_COMPRESS], seconds)
