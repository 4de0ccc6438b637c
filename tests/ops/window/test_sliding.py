import numpy as np
import pytest
from scipy import ndimage

import workbench as wb
from tests.ops.staging.support import only_step, photograph, stand_in
from workbench.runtime import Emulator

every_variant = pytest.mark.parametrize("variant", wb.ops.pool.variants)
both_boundaries = pytest.mark.parametrize(("boundary", "mode"), [("zero", "constant"), ("clamp", "nearest")])


@both_boundaries
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (3, 2)])
def test_references_match_scipy(boundary, mode, stride, dilation):
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal((2, 3, 11, 14), np.float32), rng.standard_normal((3, 3, 5), np.float32)
    options = {
        "stride": stride,
        "dilation": dilation,
        "padding": (dilation, 2 * dilation),
        "boundary": boundary,
    }
    spread = np.zeros((3, 2 * dilation + 1, 4 * dilation + 1))
    spread[:, ::dilation, ::dilation] = weights
    for image, channel in np.ndindex(2, 3):
        plane, taps = x[image, channel].astype(np.float64), spread[channel] != 0
        for case, expected in (
            (
                wb.ops.correlate.case(x, weights, **options),
                ndimage.correlate(plane, spread[channel], mode=mode),
            ),
            (wb.ops.pool.case(x, (3, 5), "mean", **options), ndimage.correlate(plane, taps / 15, mode=mode)),
            (
                wb.ops.pool.case(x, (3, 5), "max", **options),
                ndimage.maximum_filter(plane, footprint=taps, mode=mode, cval=-np.inf),
            ),
        ):
            np.testing.assert_allclose(
                case.reference["y"][image, channel], expected[::stride, ::stride], atol=1e-12
            )


@both_boundaries
def test_a_photograph_is_filtered(boundary, mode):
    planes = photograph().transpose(2, 0, 1)[None].astype(np.float16)
    sobel = [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]
    edges = wb.ops.correlate(planes, [sobel] * 3, padding=1, boundary=boundary, variant="registers")
    # Small whole numbers are exact in float16.
    np.testing.assert_array_equal(edges, ndimage.correlate(planes.astype(np.int32), [[sobel]], mode=mode))


def test_the_direct_kernel_reads_what_the_model_says():
    case = wb.ops.pool.case(np.ones((1, 1, 9, 11), np.float32), (2, 3), stride=(2, 1), dilation=2, padding=2)
    sliding, reads = case.problem.sliding, case.profile("direct").touched("x", "read")
    expected = [
        (thread, 11 * row + column)
        for thread, out in enumerate(np.ndindex(sliding.output_shape))
        for row, column in (sliding.absolute(out, tap) for tap in np.ndindex(sliding.taps))
        if 0 <= row < 9 and 0 <= column < 11
    ]
    assert sorted(reads[["thread", "element"]].tolist()) == expected


def test_the_staged_kernel_fills_the_models_stage():
    case = wb.ops.pool.case(np.ones((1, 1, 50, 150), np.float32), stride=2, dilation=(2, 1), padding=1)
    sliding, tile = case.problem.sliding, (8, 32)
    run = case.profile("staged", blocks=range(9))
    reads, stores = run.touched("x", "read"), run.accesses("stage", "write")
    interior = sliding.interior_tiles(tile)
    assert (interior.shape, interior.sum()) == ((3, 3), 2)
    for block, index in enumerate(np.ndindex(interior.shape)):
        stage = sliding.stage(tile, index)
        (rows, columns), inside = stage.absolute(), stage.in_bounds()
        assert sorted(reads["element"][reads["block"] == block]) == (150 * rows + columns)[inside].tolist()
        filled = np.concatenate([store.offsets[store.blocks == block] // 4 for store in stores])
        assert sorted(filled) == np.flatnonzero(inside).tolist()
        assert inside.all() == interior[index]


@every_variant
@pytest.mark.parametrize(("arch", "dtype"), [("sm_75", "f4"), ("sm_90a", "f2")])
def test_a_maximum_keeps_nans_and_infinities_and_ignores_padding(variant, arch, dtype):
    nan, inf = np.nan, np.inf
    x = np.array([[[[-3, -2, nan, -1, -4, -5, inf, -inf, -inf, -inf]]]], dtype)
    y = wb.ops.pool(x, 3, padding=1, variant=variant, device=Emulator(arch))
    np.testing.assert_array_equal(y.ravel(), [-2, nan, nan, nan, -1, inf, inf, inf, -inf, -inf])


@every_variant
def test_a_nan_or_infinity_reaches_only_the_sums_that_read_it(variant):
    nan, inf = np.nan, np.inf
    x = np.array([[[[nan, 3, 3, 3, inf, -inf, 3, 3, 3]]]], np.float32)
    y = wb.ops.pool(x, (1, 3), " Mean", padding=(0, 1), variant=variant)
    np.testing.assert_array_equal(y.ravel(), [nan, nan, 3, inf, nan, nan, -inf, 3, 2])


def test_an_image_with_no_cells_is_all_padding():
    empty = np.empty((1, 1, 0, 2), np.float32)
    assert wb.ops.pool(empty, 2, padding=1).tolist() == [[[[-np.inf] * 3]]]
    with pytest.raises(ValueError, match="no edge cell"):
        wb.ops.pool(empty, 2, padding=1, boundary="clamp")


@pytest.mark.parametrize("variant", ["direct", "staged"])
def test_the_simple_rungs_compile_once_for_every_shape_and_window(variant):
    cases = [wb.ops.pool.case(stand_in((n, 2, 9 * n, 30), "f4"), n, stride=n, padding=n) for n in (1, 2, 3)]
    assert len({only_step(case, variant).source for case in cases}) == 1


X, WEIGHTS = np.ones((1, 2, 5, 5), np.float32), np.ones((2, 3, 3), np.float32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: wb.ops.pool(X[0]), ValueError, r"\[N, C, H, W\], not \(2, 5, 5\)"),
        (lambda: wb.ops.pool(X.astype(float)), TypeError, "float32 or float16, not float64"),
        (lambda: wb.ops.pool(X, mode="min"), ValueError, "'max' or 'mean', not 'min'"),
        (lambda: wb.ops.pool(X, 6), ValueError, "spans"),
        (lambda: wb.ops.pool(X, stride=0), ValueError, "stride"),
        (lambda: (wb.ops.pool.case(X, (3, 3)), wb.ops.pool(X, (3.0, 3))), TypeError, "integer, not 3.0"),
        (lambda: wb.ops.pool(X, padding="same"), TypeError, "padding"),
        (lambda: wb.ops.pool(X, padding=1, boundary=None), ValueError, "unchecked"),
        (lambda: wb.ops.pool(X, boundary="wrap"), ValueError, "zero, clamp"),
        (lambda: wb.ops.pool(X, 16, padding=8, variant="constant"), ValueError, "225 taps, not 256"),
        (lambda: wb.ops.correlate(X, WEIGHTS[:1]), ValueError, "C = 2"),
        (lambda: wb.ops.correlate(X, WEIGHTS.astype(float)), TypeError, "not float64"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
