"""The Triton program behind `fused`. Only that module imports this one, and only for rows on a card."""

import triton
import triton.language as tl


@triton.jit
def shape_times(
    left: tl.tensor,
    right: tl.tensor,
    vectors: tl.tensor,
    sums: tl.tensor,
    scale: tl.float32,
    rows: tl.int64,
    others: tl.int64,
    DEGREE: tl.constexpr,
    SQUARE: tl.constexpr,
    LINEAR: tl.constexpr,
    DEPTH: tl.constexpr,
    STEP: tl.constexpr,
    VECTORS: tl.constexpr,
    PLACES: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_OTHERS: tl.constexpr,
    RUN: tl.constexpr,
) -> None:
    """sums[run, i, c] = Σⱼ shape(scale·left[i]·right[j])·vectors[c, j], over one run of the right rows j.

    The shape of q is exp(q) if DEGREE is −1, and else (1 + LINEAR·s + SQUARE·s²)·exp(−s) with s = √q.
    All arrays are padded to whole tiles, so nothing is masked. PLACES is VECTORS, up to a power of two.
    """
    log2_e = 1.4426950408889634
    program, tiles = tl.program_id(0).to(tl.int64), rows // TILE_ROWS
    run, tile = program // tiles, program % tiles
    i, step, place = tile * TILE_ROWS + tl.arange(0, TILE_ROWS), tl.arange(0, STEP), tl.arange(0, PLACES)
    own = left + i[:, None] * DEPTH + step[None, :]
    whole = tl.load(own)
    total = tl.zeros((TILE_ROWS, PLACES), tl.float32)
    for start in range(run * RUN, tl.minimum(run * RUN + RUN, others), TILE_OTHERS):
        j = start + tl.arange(0, TILE_OTHERS)
        theirs = right + j[None, :] * DEPTH + step[:, None]
        q = tl.dot(whole, tl.load(theirs))
        for depth in range(STEP, DEPTH, STEP):
            q = tl.dot(tl.load(own + depth), tl.load(theirs + depth), q)
        if DEGREE < 0:
            values = tl.exp2(q * (scale * log2_e))
        else:
            s = tl.sqrt(tl.maximum(q * scale, 0.0))
            values = tl.exp2(s * -log2_e)
            if DEGREE > 0:
                values *= 1.0 + s * (LINEAR + s * SQUARE)
        # A second `tl.dot` would round the values to TF32, and waste most of its 16 columns.
        for vector in tl.static_range(VECTORS):
            part = tl.sum(values * tl.load(vectors + vector * others + j)[None, :], axis=1)
            total += tl.where(place[None, :] == vector, part[:, None], 0.0)
    tl.store(sums + (run * rows + i[:, None]) * PLACES + place[None, :], total)
