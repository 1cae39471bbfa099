"""Calls of every function that is composed in Python, one on each line.

`xp` is ndres or its reference. `x` and `y` have the dtype and layout under test, and `v` is a
vector of that dtype. `mask` and `index` have their shape; `index` is valid along the last axis.
Lines that start with * also run on OpenCL. Semicolons separate statements.
"""

import re

# These only move, compare or count elements, so every bit is as in NumPy.
EXACT = """
* xp.shape(x), xp.ndim(x), xp.size(x)
xp.size(x, -1)
* xp.ascontiguousarray(x)
xp.ascontiguousarray(x, dtype=complex)
* xp.atleast_1d(x), xp.atleast_2d(x), xp.atleast_3d(x)
xp.atleast_2d(x, v)
* xp.broadcast_shapes(x.shape, (2, 1, 1, 1))
* [a + a for a in xp.broadcast_arrays(x, y[None])]
* xp.flatten(x)
xp.flatten(x, 1)
xp.flatten(x, 0, -2)
* xp.fliplr(x)
* xp.flipud(x)
* xp.rot90(x)
xp.rot90(x, 2), xp.rot90(x, -1), xp.rot90(x, 4)
xp.rot90(x, 3, (-1, 0))
* xp.diagonal(x)
x.diagonal(1), x.diagonal(-2), x.diagonal(9)
xp.diagonal(x, 1, -1, 0)
xp.diagonal(x, 0, 0, 0)
* xp.linalg.diagonal(x, offset=1)
* xp.sliding_window_view(x, 2, -1)
xp.sliding_window_view(x, (2, 3))
xp.sliding_window_view(x, (2, 2), (0, 0))
* xp.unstack(x, axis=-1)[:3]
* xp.array_split(x, 3)
xp.array_split(x, [1, -1, 99], -1)
xp.array_split(x, 0)
* xp.split(x, 2)
xp.split(x, [2], axis=-1)
* xp.hsplit(x, 2)
* xp.vsplit(x, [1])
* x.view()
x.view('uint8').shape
* x.tobytes(), x.tobytes('F')
* x.flags.c_contiguous, x.flags['F_CONTIGUOUS'], x.flags.writeable

* xp.concatenate([x, y])
xp.concatenate((x, y, x), -1)
xp.concatenate([x])
xp.concatenate([x, v], axis=None)
xp.concatenate([x, mask, index])
xp.concatenate([x, v])
xp.concatenate([x, y], dtype='float32')
xp.concatenate([v, [1, 2], np.ones(2, 'int8')])
xp.concatenate(x)
xp.concatenate([x[:1], x[1:]], 0, y) is y; y
xp.concatenate([x[:1], x[1:]], out=y); y
* xp.concat([x, y], axis=-1)
* xp.stack([x, y])
xp.stack([x, y], -1)
xp.stack([x, v])
xp.stack([x], axis=2)
* xp.vstack([x, y])
* xp.hstack([x, y])
xp.hstack([v, 1])
* xp.dstack([x, y])
* xp.column_stack([x, y])
* xp.append(x, v)
xp.append(x, y, 0)
xp.append(x, 1.5)
* xp.tile(x, 2)
xp.tile(x, 1)
xp.tile(x, (2, 1, 2))
xp.tile(x, (0, 2))
xp.tile(x, ())
xp.tile(x, -1)
* xp.repeat(x, 2)
x.repeat(1)
x.repeat(3, -1)
xp.repeat(x, 0, axis=0)
xp.repeat(x, [2], 0)
xp.repeat(x, -1)
* xp.repeat(v, [2, 0, 1, 3, 0, 0, 1])
xp.repeat(x, index.ravel() % 3)
xp.repeat(v, [1, 2])
xp.repeat(v, [1, 1, 1, -1, 1, 1, 1])
* xp.resize(x, (5, 7))
xp.resize(x, 2), xp.resize(x, (0, 2)), xp.resize(x, ())
xp.resize(x, -1)
* xp.roll(x, 2)
xp.roll(x, 0)
xp.roll(x, -8, -1)
xp.roll(x, (1, 2), axis=(0, -1))
xp.roll(x, (1, 2))
* xp.diff(x)
xp.diff(x, 2, 0)
xp.diff(x, 0)
xp.diff(v, 9)
xp.diff(x, prepend=y, append=1)
xp.diff(x, -1)
* xp.pad(x, 1)
xp.pad(x, 0)
xp.pad(x, (1, 2), constant_values=(3, 4))
xp.pad(x, ((1, 0), (2, 3)), 'constant', constant_values=((1, 2), (3, 4)))
xp.pad(x, (2, 1), 'edge')
* xp.pad(x, (9, 2), mode='reflect')
xp.pad(x, (2, 9), 'symmetric')
xp.pad(x, (9, 8), 'wrap')
xp.pad(x, 2, 'empty').shape
xp.pad(x, -1)
xp.pad(v, 1.5)

* xp.tril(x)
xp.tril(x, -1), xp.tril(x, k=2), xp.tril(x, 2**40)
* xp.triu(x)
xp.triu(x, 1), xp.triu(x, -2), xp.triu(x, np.int64(2))
* xp.diag(v)
xp.diag(v, -2), xp.diag(v, k=1)
xp.diag(x[:9], 1)
* xp.fill_diagonal(x, 1); x
xp.fill_diagonal(x, v[:2]); x
* xp.meshgrid(v, v[:3])
xp.meshgrid(v, x[..., :2], v[:2], indexing='ij')
xp.meshgrid(v, v[:2], sparse=True)
xp.meshgrid(v)

* xp.take(x, [0, -1, 0])
x.take(0)
xp.take(x, 0, -1)
xp.take(x, index[..., :2], axis=-1)
xp.take(x, [], 0)
xp.take(x, [10**6])
xp.take(x, [-10**6, 10**6], 0, None, 'clip')
xp.take(x, [-10**6, 10**6], mode='wrap')
xp.take(v, np.array([6, 0], 'uint8'))
xp.take(v, [True, False])
xp.take(v, np.ones(1))
xp.take(v, [6, 5, 4, 3, 2, 1, 0], out=v); v
* xp.take_along_axis(x, index, -1)
xp.take_along_axis(x, index[:1], axis=-1)
xp.take_along_axis(x, index.ravel(), None)
xp.take_along_axis(x, index + 10**6, -1)
xp.take_along_axis(x, mask, -1)
* xp.put_along_axis(x, index.copy(), y, -1); x
xp.put_along_axis(x, index[..., :1], 1, -1); x
* xp.put(x, [0, -1, 0], v); x
x.put([0, 1, 2], v[:2]); x
xp.put(x, 10**6, 1, 'wrap'); x
xp.put(x, [-5, 10**6], [1, 0], mode='clip'); x
xp.put(x, [10**6], 1); x
* xp.gather(x, index, -1)
xp.gather(x, index[:1, :2] % 2, 0)
* xp.scatter(x, index.copy(), y, -1)
xp.scatter(x, index[:1, :2], y, -1)
xp.scatter(x, index[..., :1], 1, -1)
* xp.gather_nd(x, [[0, 1, 0], [2, 2, -1]])
xp.gather_nd(x, [[1, 0]])
* xp.boolean_mask(x, mask)
xp.boolean_mask(x, [True, False, True, True, False, False], -1)
* xp.compress([True, False, True], x, 0)
xp.compress(mask.ravel(), x)
x.compress([0, 1], axis=-1)
xp.compress([[1]], x)
* xp.extract(mask, x)
* xp.delete(x, [0, -1, 0])
xp.delete(x, 0, -1), xp.delete(x, slice(None, None, 2), 0), xp.delete(x, [], 0)
xp.delete(x, mask.ravel()), xp.delete(v, (1, 2))
xp.delete(x, 10**6)
* xp.ix_(index.ravel(), v == 1, [])
* xp.nonzero(x)
mask.nonzero()
* xp.flatnonzero(x)
* xp.argwhere(x)
xp.argwhere(mask)
* xp.count_nonzero(x)
xp.count_nonzero(x, -1, keepdims=True)
* xp.unravel_index(index, (300, 20, 7))
xp.unravel_index(index + 6, (2, 3))
xp.unravel_index(index.sum() % 6, (2, 3))
* xp.select([mask, x == y], [x, y])
xp.select([mask, ~mask], [1, y], 2.5)
xp.select([mask], [1])
xp.select([index], [x])
* xp.copyto(x, y); x
xp.copyto(x, y, where=mask); x
xp.copyto(x, 1.5); x
xp.copyto(x, index, 'unsafe'); x
xp.copyto(x, 300); x
* xp.one_hot(index - 1, 4)
xp.one_hot(index, 3, 5, 2, x.dtype)
* xp.sequence_mask(x, [1, 0, 9, 3][: len(x)], 1)
* x.flat[1:5], len(x.flat)
x.flat[0], x.flat[[-1, 0]]
list(x[:2, :2].flat)
x.flat[::2] = v; x
x.flat = v[:3]; x

* xp.sort(x)
xp.sort(x, 0, kind='stable')
xp.sort(x, axis=None)
xp.sort(x, descending=True)
xp.sort(x, kind='nonsense')
x.sort(); x
x.sort(0); x
* xp.argsort(x)
xp.argsort(x, 0), xp.argsort(x, None)
x.argsort(kind='stable')
* xp.argsort(x, descending=True)
xp.argsort(x, 0, descending=True)
* xp.lexsort((x, mask))
xp.lexsort((y, x), 0)
xp.lexsort(x[:3, :9])
* xp.partition(x, 2)[..., 2]
xp.partition(x, (0, -1), 0)[[0, -1]]
xp.partition(x, 10**6)
x.partition(1); x.sort(); x
* xp.take_along_axis(x, xp.argpartition(x, 2), -1)[..., 2]
xp.sort(x.argpartition(0, None))
* tuple(xp.topk(x, 2))
tuple(xp.topk(x, 1, 0, largest=False))
tuple(xp.topk(x.ravel(), 5)), tuple(xp.topk(x.ravel(), 3, largest=False))
tuple(xp.topk(x, 0))
tuple(xp.topk(x + 8 * xp.argsort(y), 5)), tuple(xp.topk((x + 8 * xp.argsort(y)).T, 5, 0, False))
* xp.searchsorted(xp.sort(v), x)
xp.sort(v).searchsorted(x, 'right')
xp.searchsorted(v, x, sorter=xp.argsort(v))
xp.searchsorted(xp.sort(v), 2.5), xp.searchsorted(xp.sort(v), [-1, 300])
xp.searchsorted(v[:0], x)
xp.searchsorted(v, x, 'middle')
* xp.digitize(x, [1, 2.5, 4])
xp.digitize(x, [4, 3, 3, 1], right=True)
xp.digitize(x, [1, 3, 2])
* xp.unique(x)
xp.unique(x, True, True, True)
xp.unique(x, return_counts=True, equal_nan=False)
* xp.unique(index % 2, True, True, True, -1)
xp.unique(x[..., :2] == 1, axis=0)
xp.unique(xp.nan_to_num(x), return_inverse=True, axis=0)
* tuple(xp.unique_all(x))
* tuple(xp.unique_counts(x))
* xp.unique_inverse(x).values[xp.unique_inverse(x).inverse_indices]
* xp.unique_values(x)
* xp.isin(x, v[:3])
xp.isin(x, [], invert=True)
* xp.isin(x, xp.tile(v[:3], 9))
xp.isin(x, xp.tile(v, 9), invert=True)
xp.isin(x, np.arange(-20, 40, 2))
xp.isin(x, 2)
* xp.union1d(x, v)
* xp.intersect1d(x, v)
* xp.setdiff1d(x, v[:3])
* xp.bincount(index.ravel())
xp.bincount(v, minlength=9) if v.dtype.kind not in 'iu' or v.max() < 999 else 0
xp.bincount(index.ravel() - 1)

* xp.isposinf(x), xp.isneginf(x)
* xp.nan_to_num(x)
xp.nan_to_num(x, nan=1, posinf=2, neginf=-3)
xp.nan_to_num(x, False); x
* xp.complex(x, y)
xp.complex(x, 1.5), xp.complex(2, x)
* xp.array_equal(x, x), xp.array_equal(x, y), xp.array_equal(x, v)
xp.array_equal(x, x, equal_nan=True), xp.array_equal(x, x.tolist())
* xp.content_equals(x, x), xp.content_equals(x, y), xp.content_equals(x, x.astype(complex))
* xp.isclose(x, y)
xp.isclose(x, x, equal_nan=True)
xp.isclose(x, y, 0.26, 0)
xp.isclose(x, 2, atol=1), xp.isclose(2, x), xp.isclose(x, np.inf)
* xp.allclose(x, x), xp.allclose(x, y), xp.allclose(x, x, equal_nan=True)
* xp.heaviside(x, y)
xp.heaviside(x, 0.5), xp.heaviside(0, x)
* xp.fmax(x, y), xp.fmin(x, y)
* xp.fabs(x)
* xp.fmod(x, y)
* xp.divmod(x, y)

* xp.nanmax(x), xp.nanmin(x)
xp.nanmax(x, -1, keepdims=True), xp.nanmin(x, axis=0)
* xp.nanargmax(x), xp.nanargmin(x)
xp.nanargmax(x, -1, keepdims=True), xp.nanargmin(x, 0)
* xp.ptp(x)
xp.ptp(x, 0, keepdims=True)
* xp.maximum.reduce(x), xp.minimum.reduce(x, None)
xp.logical_and.reduce(x, -1), xp.logical_or.reduce(x, keepdims=True)
* xp.fmax.reduce(x, -1)
xp.logical_xor.reduce(x, None)
xp.bitwise_and.reduce(x), xp.bitwise_xor.reduce(x), xp.bitwise_or.reduce(x, (0, -1), keepdims=True)
* xp.maximum.accumulate(x)
xp.fmin.accumulate(x, -1), xp.minimum.accumulate(x, axis=-1)
xp.logical_or.accumulate(x), xp.logical_xor.accumulate(x)
xp.bitwise_xor.accumulate(x)
* xp.less.outer(x, v)
xp.maximum.outer(v, 2)
xp.negative.outer(x, x)
* xp.maximum.at(x, [0, 0, -1], y[:1]); x
xp.minimum.at(x, mask, 1); x
xp.maximum.at(x, slice(1, 3), y[1:3]); x
xp.add.at(x, [0, 10**6], 1); x

* xp.result_type(x, 1.5), xp.result_type(x, index, 'int8'), xp.promote_types(x.dtype, 'int8')
* xp.can_cast(x, 'float32'), xp.can_cast(x.dtype, 'int8', 'same_kind')
* [xp.isdtype(x.dtype, k) for k in ('bool', 'integral', 'numeric', ('real floating', 'bool'))]
* xp.iscomplexobj(x), [xp.issubdtype(x.dtype, k) for k in (np.floating, np.integer, bool)]
* xp.iinfo(x.dtype).max, xp.iinfo(x.dtype).min
* xp.finfo(x.dtype).bits, float(xp.finfo(x.dtype).eps), float(xp.finfo(x.dtype).smallest_normal)
"""

# These round, and perhaps in another order than NumPy.
ROUNDED = """
* xp.cumsum(x)
x.cumsum(0), x.cumsum(axis=-1)
xp.cumsum(x, -1, 'complex128')
xp.cumsum(mask, dtype=x.dtype)
xp.cumsum(x, -1, x.dtype, x); x
* xp.cumprod(x[..., :6], -1)
v.cumprod()
* xp.cumulative_sum(x, axis=-1, include_initial=True)
xp.cumulative_sum(x)
* xp.cumulative_prod(v, include_initial=True)
xp.cumulative_prod(x[:4], axis=0)
* xp.nancumsum(x, -1)
* xp.nancumprod(v)
* xp.nansum(x)
xp.nansum(x, -1, keepdims=True)
xp.nansum(x, 0, 'complex128')
* xp.nanprod(v)
xp.nanprod(x[:4], axis=0)
* xp.nanmean(x, -1)
xp.nanmean(x), xp.nanmean(x, keepdims=True)
xp.nanmean(x, 0, 'complex128')
* xp.nanvar(x, -1)
xp.nanvar(x, ddof=1, keepdims=True)
* xp.nanstd(x, -1)
xp.nanstd(x, ddof=1)
* xp.average(x)
xp.average(x, -1, returned=True)
* xp.average(x, weights=index + 1)
xp.average(x, -1, np.arange(1, 7), True, keepdims=True)
xp.average(x, weights=mask & ~mask)
* xp.trapezoid(x)
xp.trapezoid(x, y, axis=0), xp.trapezoid(x, dx=2)
xp.trapezoid(x, np.arange(4) ** 2, axis=0)
* xp.median(x)
xp.median(x, -1), xp.median(x, 0, keepdims=True)
xp.median(x, (0, -1))
* xp.nanmedian(x, -1)
xp.nanmedian(x, keepdims=True)
* xp.quantile(x, 0.3)
xp.quantile(x, [0, 0.25, 1], -1)
xp.quantile(x, [[0.5]], 0, keepdims=True)
xp.quantile(x, 1)
xp.quantile(x, 1.5)
* xp.percentile(x, 30)
[xp.percentile(x, [10, 50], -1, method=m) for m in ('lower', 'higher', 'nearest', 'midpoint')]
xp.percentile(x, index.ravel()[:3] % 100)
* xp.nanquantile(x, 0.3, -1)
xp.nanquantile(x, [0.1, 0.9])
* xp.nanpercentile(x, 30, -1)
xp.nanpercentile(x, 75, keepdims=True, method='higher')
* xp.cov(x[:5])
xp.cov(v, v[::-1], bias=True)
xp.cov(x[..., :5], rowvar=False, ddof=0)
* xp.corrcoef(x[:5])
xp.corrcoef(v, v[::-1])
* xp.histogram(x)
xp.histogram(x, 7, (1, 4.5))
xp.histogram(x, [1, 2, 2, 4], density=True)
xp.histogram(x, 3, (0, 6), weights=index)
xp.histogram(index, 4, weights=x)
xp.histogram(x, 0)
xp.histogram(x, 5, (index.min(), index.max() + 1))
xp.histogram(x, [2, 1])
* xp.bincount(index.ravel(), x.ravel(), 9)

* xp.dot(x, y.T)
x.dot(2), xp.dot(v, v)
xp.dot(x, y[0])
xp.dot(x[:5], xp.swapaxes(y[:5], -1, -2))
* xp.inner(x[:5], y[:5])
xp.inner(x, 2)
* xp.vdot(x, y)
* xp.vecdot(x, y)
xp.vecdot(x, y[:1], axis=0)
xp.linalg.vecdot(x, y[0])
* xp.outer(x, v), xp.linalg.outer(v, v)
xp.linalg.outer(v, x)
* xp.kron(x, [[1, 2], [0, 1]])
xp.kron(v, x)
* xp.tensordot(x, y, x.ndim)
xp.tensordot(x, v, 0)
xp.tensordot(x[:5], y[:5], ([-1], [-1]))
xp.linalg.tensordot(x[..., :5], y[..., :5], axes=(0, 0))
* xp.cross(x[..., :3], y[..., :3]), xp.linalg.cross(x[..., :3], y[..., :3])
xp.linalg.cross(x[:3], y[:3], axis=0)
xp.cross(v[:4], v[:4])
* xp.trace(x)
x.trace(1, -1, 0, 'complex128')
* xp.linalg.trace(x, offset=-1)
* xp.einsum('ij,kj->ik', x, y)
xp.einsum('...i,...i', x, y)
xp.einsum('...i->i...', x)
xp.einsum('i...->...', x)
xp.einsum('ii', x[:3, :3]), xp.einsum('ii->i', x[:3, :3])
xp.einsum('bij,bkj->bki', x, y)
xp.einsum('ij,ij,ik->k', x, y, x[:, :2])
xp.einsum('ij,ij->j', x, y[:1])
xp.einsum('i,j', v, v), xp.einsum('Ba', v[None])
xp.einsum(',...', 2, x)
xp.einsum(x, [0, 1], y, [0, 1], [1])
xp.einsum('i,i', v, v, dtype='complex128')
xp.einsum('i->j', v)
xp.einsum('i,i', v, v[:2])
* xp.linalg.matmul(x[:5], xp.linalg.matrix_transpose(y[:5]))
* xp.linalg.matrix_power(x[..., :3, :3], 3)
[xp.linalg.matrix_power(x[..., :2, :2], n) for n in (0, 2, 4)]
* xp.linalg.norm(x)
xp.linalg.norm(x, 1), xp.linalg.norm(x, np.inf, keepdims=True)
xp.linalg.norm(x, -np.inf), xp.linalg.norm(x, -1)
xp.linalg.norm(x, 3, -1), xp.linalg.norm(x, 0, 0)
xp.linalg.norm(x, 'fro', (-1, 0), True)
* xp.linalg.vector_norm(x, axis=-1)
xp.linalg.vector_norm(x, ord=1, keepdims=True)
* xp.linalg.matrix_norm(x)
xp.linalg.matrix_norm(x, ord=-1, keepdims=True)
* xp.add.reduce(x), xp.multiply.reduce(v)
xp.add.reduce(x, None, 'complex128', None, True)
* xp.add.accumulate(x, -1)
xp.multiply.accumulate(v)
* xp.multiply.outer(x, v)
* xp.add.at(x, [0, 1, 0, 0], 1); x
xp.multiply.at(x, ([0], index[:2, :2]), y[:2, :2]); x
xp.subtract.at(v, [6, 6, -1], v[:3]); v

* xp.softmax(x)
xp.softmax(x, 0)
* xp.log_softmax(x)
xp.log_softmax(x, axis=0)
* xp.logsumexp(x, -1)
xp.logsumexp(x, 0, keepdims=True), xp.special.logsumexp(v)
* xp.special.softmax(x), xp.special.log_softmax(x)
* xp.special.expit(x)
* xp.special.ndtr(x), xp.special.logit(x), xp.special.entr(x), xp.special.rel_entr(x, y)
* xp.normalize(x)
xp.normalize(x, 1, 0, 9), xp.normalize(x, np.inf, -1)
* xp.angle(x), xp.angle(x, deg=True)
* xp.sinc(x)
* xp.xlogy(x, y)
xp.xlogy(0, x), xp.special.xlogy(x, 2)
* xp.erfinv(x / 5)
xp.special.erfinv(x)
* xp.cbrt(x), xp.degrees(x), xp.radians(x)
* xp.exp2(x)

* xp.fft.fft(x)
xp.fft.fft(x, 17, 0, 'ortho')
xp.fft.fft(x, 0)
xp.fft.fft(x, norm='nonsense')
* xp.fft.ifft(x)
xp.fft.ifft(x, n=3, norm='forward')
* xp.fft.rfft(x)
xp.fft.rfft(x, 5, 0)
* xp.fft.irfft(x)
xp.fft.irfft(x, 5, norm='ortho'), xp.fft.irfft(x, 1)
* xp.fft.hfft(x)
xp.fft.hfft(x, 7, 0, 'forward')
* xp.fft.ihfft(x)
xp.fft.ihfft(x, 4, norm='ortho')
* xp.fft.fft2(x), xp.fft.ifft2(x)
* xp.fft.rfft2(x)
* xp.fft.irfft2(x)
xp.fft.irfft2(x, (3, 5), (-1, 0))
* xp.fft.fftn(x), xp.fft.ifftn(x)
xp.fft.fftn(x, (3, -1), (0, -1), 'ortho')
* xp.fft.rfftn(x, axes=(0, -1))
* xp.fft.irfftn(x, axes=(0, -1))
* xp.fft.fftshift(x), xp.fft.ifftshift(x)
xp.fft.fftshift(x, -1), xp.fft.ifftshift(x, axes=(0,))
* xp.stft(v, 4)
xp.stft(xp.tile(v, (2, 9)), 16, 5, v[:5], False, True)
"""

# These have no operand: their dtype, device and owner come from the current manager.
CREATING = """
* xp.identity(3), xp.identity(0, 'int8')
* xp.tri(3), xp.tri(2, 5, -1, bool), xp.tri(3, k=9), xp.tri(0)
* xp.tril_indices(4), xp.triu_indices(3, 1, 5)
* xp.indices((2, 3))
xp.indices((), 'int8'), xp.indices((0, 2), float)
* xp.logspace(0, 2, 5)
xp.logspace(0, 3, 3, False, 2, 'float32')
* xp.hanning(8)
[xp.hanning(n, periodic) for n in (-1, 0, 1, 2, 7) for periodic in (False, True)]
* xp.fft.fftfreq(5), xp.fft.rfftfreq(5)
xp.fft.fftfreq(8, 0.1), xp.fft.rfftfreq(8, d=2), xp.fft.fftfreq(1)
xp.meshgrid()
xp.meshgrid([1, 2], [3.5], indexing='ij')
xp.concatenate([])
xp.stack([[1, 2], [3, 4]]), xp.sort([2, 1]), xp.cumsum((1.5, 2)), xp.unique([2, 2])
xp.median([1, 2]), xp.dot([1, 2], [3, 4]), xp.tile(1, 2), xp.isclose(1, 1.0), xp.allclose([1], 1)
xp.select([[True, False]], [[1, 2]]), xp.take([1, 2], 1), xp.heaviside(0, 0.5), xp.xlogy(0, 0)
"""

# These are documented to go through the fallback. `x` is a stack of positive definite matrices.
FALLING_BACK = """
xp.linalg.cholesky(x), xp.linalg.cholesky(x, upper=True)
xp.linalg.cond(x)
xp.linalg.det(x), xp.linalg.det(x[0])
tuple(xp.linalg.eig(x))
xp.linalg.eigvals(x)
tuple(xp.linalg.eigh(x))
xp.linalg.eigvalsh(x, 'U')
xp.linalg.inv(x), xp.linalg.inv(a=x)
xp.linalg.inv(x * 0)
xp.linalg.lstsq(x[0], x[1])
xp.linalg.matrix_rank(x)
xp.linalg.pinv(x[:, :2])
tuple(xp.linalg.qr(x)), xp.linalg.qr(x, mode='r')
tuple(xp.linalg.slogdet(x))
xp.linalg.solve(x, x[0, 0]), xp.linalg.solve(np.eye(3), x)
tuple(xp.linalg.svd(x, full_matrices=False))
xp.linalg.svdvals(x)
xp.linalg.matrix_power(x, -2)
xp.linalg.norm(x[0], 2), xp.linalg.matrix_norm(x, ord='nuc'), xp.linalg.matrix_norm(x, ord=-2)
xp.pad(x, 1, 'mean')
xp.pad(x, 2, 'reflect', reflect_type='odd')
xp.quantile(x.real, 0.3, method='weibull')
xp.histogram(x.real, 'auto')
xp.subtract.reduce(x), xp.subtract.accumulate(x)
"""

# What is not compared: a pattern for the row, and one for "dtype layout" and perhaps "extreme".
LEFT_OUT = [
    # The reference works in float32, which has other bytes and limits.
    (r"view\(|tobytes|result_type|finfo|nan_to_num", "bfloat16"),
    # NumPy overflows, or its NaNs and infinities depend on its order of operations.
    (r"xp.percentile", r"^int.*extreme"),
    (r"weights=x", r"uint.*extreme"),
    (r"logsumexp", r"complex.*extreme"),
    # Complex histograms fall back.
    (r"histogram", "complex"),
    # NumPy gives 0-d arrays where ndres gives scalars, or only one takes an axis of a 0-d array.
    (r"isin|lexsort|nan(mean|var|std|median|percentile)|vector_norm|normalize", "0-d"),
    (r"fftshift|delete\(x, 0|logsumexp\(x, 0", "0-d"),
    # NumPy refuses, skips a check, gives another dtype or shape, or reads uninitialised memory.
    (r"quantile|percentile|returned=True|x.ravel\(\), 9|irfft2|lexsort\(x", "empty|no "),
    (r"(tile|repeat)\(x, -1|cov|corrcoef", "empty|no "),
    # NumPy stores some values before it meets the bad index.
    (r"x.put", "0-d|one"),
    # Two things are wrong with the call, and either error is right.
    (r"put\(x, \[10|copyto\(x, 1.5", "broadcast"),
    # NumPy's `at` writes to a read-only array.
    (r"\.at\(x", "broadcast"),
]


def rows(table, case="", starred=False):
    patterns = [row for row, cases in LEFT_OUT if re.search(cases, case)]
    lines = [line for line in table.splitlines() if line]
    lines = [line for line in lines if not any(re.search(row, line) for row in patterns)]
    return [line.removeprefix("* ") for line in lines if line[0] == "*" or not starred]
