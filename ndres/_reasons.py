"""The words in which profiles and plans describe kernels. csrc/model/trace.h lists the reasons."""

from collections import Counter
from collections.abc import Sequence

MOST_OPERATIONS_IN_ORDER = 8

REASONS = {
    "read": "A value was read, as by print, float(), `if` or NumPy, so the work behind it had to "
    "run. Read later, or less often.",
    "sync": "nd.sync() asked for the results.",
    "end": "The profile ended.",
    "index": "An index array was checked against its bounds, or a mask was counted, which takes "
    "their values. nd.where keeps a mask's shape and needs no count.",
    "shared": "The memory is shared with NumPy or another library, which could touch it unseen, so "
    "each operation on it runs at once. Copy with nd.array(h), or lend with "
    "`with m.borrow(h) as x`. Drop the result of np.asarray(x), or take x.to_numpy() instead.",
    "import": "A copy from memory that NumPy holds runs at once. Work on the copy can fuse.",
    "small": "The small path: on cpu, an operation on a few thousand elements runs at once, which "
    "costs less than planning it.",
    "scope": "A scope, an array, a loan or a workspace's cycle closed while pending work held its "
    "memory.",
    "tape": "A size limit: the list of pending operations was full, so its older part ran.",
    "memory": "Pending work alone kept much memory alive, or memory was short.",
    "thread": "Another thread used an array that this work reads or writes.",
    "unfused": "Scans, sorts, transforms, searches, sparse products and stores through indices "
    "have kernels of their own, and take their operands from memory.",
    "custom": "An nd.Kernel takes its operands from memory.",
    "fallback": "An operation has no kernel for the device, and runs on the host. "
    'nd.fallback("warn") reports each.',
    "disabled": "NDRES_FUSION=0 runs each operation at once.",
    "product": "A matrix product is a call of its own, and its operands and result are in memory.",
    "shape": "The next operation runs over another shape.",
    "axes": "The next operation reduces over other axes.",
    "rows": "The next operation uses a reduction's result along rows that are too long, too few or "
    "too often visited to stay in cache.",
    "overlap": "An overlap: the next operation touches the same memory at other indices, as a "
    "shifted, transposed or gathered view does, and one of the two writes it.",
    "limit": "A size limit: the kernel had as many operations, operands or reductions as fit.",
    "unrelated": "The next operation shares no data with the kernel, so fusing would gain nothing.",
    "elsewhere": "The next operation needs two kernels, and joined the other one.",
}


def list_operations(operations: Sequence[str]) -> str:
    """In order if they are few, and else counted."""
    if len(operations) <= MOST_OPERATIONS_IN_ORDER:
        return ", ".join(operations)
    counts = Counter(operations).items()
    return ", ".join(name if count == 1 else f"{name} ×{count}" for name, count in counts)


def format_loop(shape: Sequence[int] | None, dtype: str | None) -> str | None:
    return None if shape is None else f"{dtype or ''}[{', '.join(map(str, shape))}]"


def format_ending(reason: str | None, before: str | None) -> str | None:
    return f"{reason}, before {before}" if before else reason
