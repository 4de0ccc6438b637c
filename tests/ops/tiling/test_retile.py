import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests.geometry.layouts import random_layout
from tests.ops.staging.support import only_step, photograph, random_bytes, stand_in

PADDED = wb.TiledLayout.for_shape((13, 30), ((2, 4), 8), order=(1, 0, 4, 2, 3), pad=True)


def test_the_direct_kernel_touches_what_the_model_says():
    run = wb.ops.tile.profile(np.ones(PADDED.logical_shape, np.float32), PADDED, variant="direct")

    def coords(touched):
        return np.unravel_index(
            touched["block"] * run.launch.block[0] + touched["thread"], PADDED.padded_shape
        )

    reads, writes = run.touched("x", "read"), run.touched("y", "write")
    assert (len(reads), len(writes)) == (13 * 30, PADDED.size)
    np.testing.assert_array_equal(reads["element"], np.ravel_multi_index(coords(reads), PADDED.logical_shape))
    np.testing.assert_array_equal(writes["element"], PADDED.offset(coords(writes)))
    # Rows are padded to 32 cells, so each warp has one.
    row_sectors = sum(len(PADDED.sectors(PADDED.warp_coords((row, 0), along=1))) for row in range(16))
    assert run.counters.global_store_sectors == row_sectors


@pytest.mark.parametrize("seed", range(8))
def test_every_rung_stores_cells_at_the_models_offsets(seed):
    rng = np.random.default_rng(seed)
    layout = random_layout(rng, 3000, 200)
    a = random_bytes(layout.logical_shape, rng.choice(["u1", "u2", "V3", "V16"]), rng)
    expected = np.zeros(layout.size, a.dtype)
    expected[layout.offset(np.indices(a.shape))] = a
    variant = wb.ops.tile.variants[seed % len(wb.ops.tile.variants)]
    stored = wb.ops.tile(a, layout, variant=variant)
    assert (stored.shape, stored.tobytes()) == (layout.stored_shape, expected.tobytes())
    assert wb.ops.untile(expected, layout, variant=variant).tobytes() == a.tobytes()


def test_a_photograph_is_tiled_and_restored():
    image = photograph()
    layout = wb.TiledLayout.for_shape(image.shape, (64, 64, ()), pad=True)
    stored = wb.ops.tile(image, layout, variant="conflict-free")
    np.testing.assert_array_equal(stored[3, 4, 1], image[192:256, 256:320, 1])
    assert not stored[9, :, :, 600 - 576 :].any()
    np.testing.assert_array_equal(wb.ops.untile(stored, layout, variant="conflict-free"), image)


@pytest.mark.parametrize("dtype", [bool, ml_dtypes.bfloat16, ">i4", np.complex128, "U3", "i2,f4", "M8[s]"])
def test_any_plain_dtype(dtype):
    a = np.arange(24).reshape(4, 6).astype(dtype)
    stored = wb.ops.tile(a, wb.TiledLayout([(2, 2), (2, 3)]))
    assert stored.tolist() == a.reshape(2, 2, 2, 3).transpose(0, 2, 1, 3).tolist()


def test_the_smallest_tensors():
    assert wb.ops.tile(np.float32(7), wb.TiledLayout([])) == 7
    all_padding = wb.TiledLayout([(1, 4)], logical_shape=(0,))
    assert wb.ops.tile(np.empty(0), all_padding).tolist() == [[0] * 4]
    assert wb.ops.untile(np.ones((1, 4)), all_padding).shape == (0,)


@pytest.mark.parametrize("variant", ["direct", "staged"])
def test_the_simple_rungs_compile_once_for_every_layout(variant):
    layouts = [random_layout(np.random.default_rng(seed), 10**6) for seed in range(10)]
    cases = [wb.ops.tile.case(stand_in(each.logical_shape, "f4"), each) for each in layouts]
    cases += [wb.ops.untile.case(stand_in(each.stored_shape, "i4"), each) for each in layouts]
    assert len({only_step(case, variant).source for case in cases}) == 1


@pytest.mark.parametrize(
    ("op", "array", "layout", "error", "message"),
    [
        ("tile", np.ones((16, 32)), PADDED, ValueError, r"\(16, 32\).*\(13, 30\).*pad=True"),
        ("untile", np.ones((13, 30)), PADDED, ValueError, r"\(13, 30\).*\(512,\) when flat"),
        ("tile", np.ones(4), [(2, 2)], TypeError, "must be a TiledLayout"),
        ("tile", np.ones(4, object), wb.TiledLayout([4]), TypeError, "numbers"),
    ],
)
def test_bad_input(op, array, layout, error, message):
    with pytest.raises(error, match=message):
        getattr(wb.ops, op)(array, layout)
