"""The benchmark of transfers between the host's ordinary memory and a device.

They are timed beside those of pinned memory, which go as fast as the link can carry them.
"""

import functools
import timeit

import numpy as np

import ndres as nd
from ndres._cli.libraries import Library, Ndres
from ndres._cli.output import Table, format_bytes
from ndres._cli.overheads import best_seconds

SIZES = [10**6, 16 * 10**6, 400 * 10**6]


def copy(source: nd.DataBuffer, target: nd.DataBuffer) -> None:
    target.set_data(source)
    nd.sync()


def time_size(device: nd.Device, nbytes: int, seconds: float, table: Table) -> list[str]:
    values = np.arange(nbytes // 4, dtype=np.uint32)
    resident = nd.DataBuffer(values.size, values.dtype, device=device)
    hosts = {
        "ordinary": nd.DataBuffer(values.size, values.dtype, device="cpu"),
        "pinned": nd.DataBuffer(values.size, values.dtype, mode="pinned", device=device),
    }
    wrong = []
    for name, host in hosts.items():
        resident.fill(0)
        host.set_data(values)
        copy(host, resident)
        host.fill(0)
        copy(resident, host)
        if not np.array_equal(host.to_numpy(), values):
            wrong.append(f"transfer of {format_bytes(nbytes)} of {name} memory")
    for direction, order in {"to the device": 1, "to the host": -1}.items():
        calls = (functools.partial(copy, *[host, resident][::order]) for host in hosts.values())
        ordinary, pinned = (nbytes / best_seconds(timeit.Timer(call), seconds) for call in calls)
        rates = (f"{format_bytes(rate)}/s" for rate in (ordinary, pinned))
        share = f"{ordinary / pinned:.0%}"
        table.row(direction, format_bytes(nbytes), *rates, share, "WRONG" if wrong else "")
    return wrong


def run(ndres: Ndres, peers: list[Library], seconds: float) -> list[str]:
    if ndres.device == "cpu":
        print("\nThe cpu device makes no transfers")
        return []
    print(f"\nTransfers between the host and {ndres.device}")
    table = Table({"way": 13, "size": 7, "ordinary": 10, "pinned": 10, "share": 0, "": 0})
    wrong = []
    for nbytes in SIZES:
        with ndres.scope():
            wrong += time_size(ndres.device, nbytes, seconds, table)
    return wrong
