"""SD-CL on the CPU, fused: nothing is upsampled, and only each output's winning phase is kept.

Everything here has three spatial axes; an image has a depth of 1. `offsets[i, axis, phase, tap]` says where
sample `i` reads its input. Several taps and phases read the same shifted copy of the input, so each distinct
copy (a *plane*) is gathered once, for a block of outputs that fits the cache.
"""

import numba
import numpy as np

from .._jit import fast_kernel, inline_kernel, parallel_kernel

BLOCK = 256
UNROLL = 9  # the flattened weights are padded with zeros to a multiple of this


@fast_kernel
def _plan(offsets: np.ndarray, n_phases: np.ndarray, taps: np.ndarray, channels: int, n_weights: int) -> tuple:
    """The distinct shifts of one sample, and the plane that each weight reads in each phase."""
    phases, n_taps = n_phases[0] * n_phases[1] * n_phases[2], taps[0] * taps[1] * taps[2]
    shifts, count = np.empty((phases * n_taps, 3), np.int64), 0
    reads = np.zeros((phases, n_weights), np.uint64)
    for phase, (pz, py, px) in enumerate(np.ndindex((n_phases[0], n_phases[1], n_phases[2]))):
        for tap, (kz, ky, kx) in enumerate(np.ndindex((taps[0], taps[1], taps[2]))):
            z, y, x = offsets[0, pz, kz], offsets[1, py, ky], offsets[2, px, kx]
            shifts[count, 0], shifts[count, 1], shifts[count, 2] = z, y, x
            s = 0
            while shifts[s, 0] != z or shifts[s, 1] != y or shifts[s, 2] != x:
                s += 1
            count = max(count, s + 1)
            for c in range(channels):
                reads[phase, c * n_taps + tap] = s * channels + c
    return shifts[:count], reads


@fast_kernel
def _exchange(
    x: np.ndarray, planes: np.ndarray, shifts: np.ndarray, first: int, last: int, stride: int, back: bool
) -> None:
    """Gather the planes of output lines `first` to `last`; or, with `back`, add them to where they came from."""
    channels, depth, height, width = x.shape
    rows, columns = -(-height // stride), -(-width // stride)
    for s in range(len(shifts)):
        dx = shifts[s, 2]
        begin, end = max(-(dx // stride), 0), min(-((dx - width) // stride), columns)
        for line in range(first, last):
            z, y = line // rows * stride + shifts[s, 0], line % rows * stride + shifts[s, 1]
            if 0 <= z < depth and 0 <= y < height:
                at = (line - first) * columns
                for c in range(channels):
                    for j in range(begin, end):
                        plane, p, q = (np.uint64(s * channels + c), np.uint64(at + j), np.uint64(j * stride + dx))
                        if back:
                            x[c, z, y, q] += planes[plane, p]
                        else:
                            planes[plane, p] = x[c, z, y, q]


@inline_kernel
def _nine_from(v: np.ndarray, k: int) -> tuple:
    """Nine terms at a time stay in registers, so the long loops below touch their totals once for all nine."""
    return v[k], v[k + 1], v[k + 2], v[k + 3], v[k + 4], v[k + 5], v[k + 6], v[k + 7], v[k + 8]


@inline_kernel
def _planes_from(planes: np.ndarray, reads: np.ndarray, k: int) -> tuple:
    a, b, c, d, e, f, g, h, i = _nine_from(reads, k)
    return planes[a], planes[b], planes[c], planes[d], planes[e], planes[f], planes[g], planes[h], planes[i]


@fast_kernel
def _convolve(planes: np.ndarray, reads: np.ndarray, w: np.ndarray, total: np.ndarray) -> None:
    for k in range(0, len(w), UNROLL):
        a, b, c, d, e, f, g, h, i = _planes_from(planes, reads, k)
        wa, wb, wc, wd, we, wf, wg, wh, wi = _nine_from(w, k)
        for p in range(len(total)):
            part = wa * a[p] + wb * b[p] + wc * c[p] + wd * d[p] + we * e[p]
            total[p] += part + wf * f[p] + wg * g[p] + wh * h[p] + wi * i[p]


@fast_kernel
def _correlate(planes: np.ndarray, reads: np.ndarray, grad: np.ndarray, grad_w: np.ndarray) -> None:
    zero = grad.dtype.type(0)
    for k in range(0, len(grad_w), UNROLL):
        a, b, c, d, e, f, g, h, i = _planes_from(planes, reads, k)
        sa = sb = sc = sd = se = sf = sg = sh = si = zero
        for p in range(len(grad)):
            v = grad[p]
            sa, sb, sc, sd, se = sa + v * a[p], sb + v * b[p], sc + v * c[p], sd + v * d[p], se + v * e[p]
            sf, sg, sh, si = sf + v * f[p], sg + v * g[p], sh + v * h[p], si + v * i[p]
        for j, total in enumerate((sa, sb, sc, sd, se, sf, sg, sh, si)):
            grad_w[k + j] += total


@inline_kernel
def _keep_best(total: np.ndarray, phase: int, best: np.ndarray, winners: np.ndarray) -> None:
    """Written without branches, so that it vectorises. Phases come in rising order, and the first of equals wins."""
    if phase == 0:
        for p in range(len(total)):
            best[p], winners[p] = total[p], 0
        return
    for p in range(len(total)):
        winners[p] = max(winners[p], np.uint8(phase * np.uint8(total[p] > best[p])))
        best[p] = np.maximum(best[p], total[p])


@fast_kernel
def _forward_one(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, plan: tuple, stride: int, out: np.ndarray, winners: np.ndarray
) -> None:
    shifts, reads = plan
    columns = -(-x.shape[3] // stride)
    lines, step = out.shape[1] // columns, max(BLOCK // columns, 1)
    for first in range(0, lines, step):
        begin, end = first * columns, min(first + step, lines) * columns
        planes, total = np.zeros((len(shifts) * len(x), end - begin), x.dtype), np.empty(end - begin, x.dtype)
        _exchange(x, planes, shifts, first, end // columns, stride, False)
        for phase in range(len(reads)):
            for o in range(len(weight)):
                start = bias[o]
                for p in range(len(total)):
                    total[p] = start
                _convolve(planes, reads[phase], weight[o], total)
                _keep_best(total, np.uint8(phase), out[o, begin:end], winners[o, begin:end])


@fast_kernel
def _backward_one(
    x: np.ndarray,
    weight: np.ndarray,
    plan: tuple,
    stride: int,
    grad: np.ndarray,
    winners: np.ndarray,
    grad_weight: np.ndarray,
    grad_x: np.ndarray,
) -> None:
    shifts, reads = plan
    columns = -(-x.shape[3] // stride)
    lines, step, zero = grad.shape[1] // columns, max(BLOCK // columns, 1), x.dtype.type(0)
    outputs = np.arange(0, -(-len(weight) // UNROLL) * UNROLL, 1, dtype=np.uint64)
    transposed = np.zeros((weight.shape[1], len(outputs)), x.dtype)
    for o in range(len(weight)):
        for k in range(weight.shape[1]):
            transposed[k, o] = weight[o, k]
    for first in range(0, lines, step):
        begin, end = first * columns, min(first + step, lines) * columns
        planes = np.zeros((len(shifts) * len(x), end - begin), x.dtype)
        grad_planes = np.zeros((len(planes) if grad_x.size else 0, end - begin), x.dtype)
        won = np.zeros((len(outputs), end - begin), x.dtype)
        _exchange(x, planes, shifts, first, end // columns, stride, False)
        for phase in range(len(reads)):
            for o in range(len(weight)):
                own, winner, masked = grad[o, begin:end], winners[o, begin:end], won[o]
                for p in range(len(own)):
                    value = own[p]
                    masked[p] = value if winner[p] == np.uint8(phase) else zero
                _correlate(planes, reads[phase], masked, grad_weight[o])
            if grad_x.size:
                for k in range(len(transposed)):
                    _convolve(won, outputs, transposed[k], grad_planes[reads[phase, k]])
        if grad_x.size:
            _exchange(grad_x, grad_planes, shifts, first, end // columns, stride, True)


@parallel_kernel
def forward(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, geometry: tuple, out: np.ndarray, winners: np.ndarray
) -> None:
    offsets, n_phases, taps, stride = geometry
    for i in numba.prange(len(x)):
        plan = _plan(offsets[i], n_phases[i], taps, x.shape[1], weight.shape[1])
        _forward_one(x[i], weight, bias, plan, stride, out[i], winners[i])


@parallel_kernel
def backward(
    x: np.ndarray,
    weight: np.ndarray,
    geometry: tuple,
    grad: np.ndarray,
    winners: np.ndarray,
    grad_weights: np.ndarray,
    grad_x: np.ndarray,
) -> None:
    """Each sample has its own `grad_weights`, so their sum does not depend on the number of threads."""
    offsets, n_phases, taps, stride = geometry
    for i in numba.prange(len(x)):
        plan = _plan(offsets[i], n_phases[i], taps, x.shape[1], weight.shape[1])
        _backward_one(x[i], weight, plan, stride, grad[i], winners[i], grad_weights[i], grad_x[i])
