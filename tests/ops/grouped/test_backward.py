"""What the conformance suite cannot know about this op: its refusals, its routings and its boundaries."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from workbench.geometry.grouped import Routing
from workbench.ops import Target, Unserved
from workbench.ops.grouped import grouped_backward
from workbench.ops.grouped.examples import random_arguments
from workbench.runtime import Emulator


def arguments(counts, columns, inner, dtype=np.float16):
    return random_arguments(Routing.from_counts(counts), columns, inner, dtype, np.random.default_rng(0)).args


def test_the_reference_is_the_definition():
    x, w, dy, ends = arguments([2, 0, 3], 4, 5)
    dx, dw = np.zeros(x.shape), np.zeros(w.shape)
    for e, n, k in np.ndindex(w.shape):
        for m in range(ends[e], ends[e + 1]):
            dx[m, k] += float(dy[m, n]) * float(w[e, n, k])
            dw[e, n, k] += float(dy[m, n]) * float(x[m, k])
    problem, inputs = grouped_backward.describe(x, w, dy, ends)
    for found, expected in zip(problem.reference(**inputs), (dx, dw), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"w": np.zeros((4, 5), np.float16)}, ValueError, r"w\[None\]"),
        ({"w": np.zeros((2, 0, 5), np.float16)}, ValueError, "columns must be at least 1"),
        ({"x": np.zeros((5, 4), np.float16)}, ValueError, r"x must have shape \[rows, 5\]"),
        ({"dy": np.zeros((4, 4), np.float16)}, ValueError, r"dy must have shape \(5, 4\)"),
        ({"dy": np.zeros((5, 4), bfloat16)}, TypeError, "share a dtype"),
        ({"x": np.zeros((5, 5)), "w": np.zeros((2, 4, 5)), "dy": np.zeros((5, 4))}, TypeError, "not float64"),
        ({"offsets": [2, 5]}, ValueError, "put a 0 in front"),
        ({"offsets": [0, 5]}, ValueError, "2 experts need 3"),
        ({"offsets": [0, 6, 5]}, ValueError, "never fall"),
        ({"offsets": [0, 2, 4]}, ValueError, "number of rows, 5"),
        ({"offsets": [0, 2, 2**32 + 5]}, ValueError, "split the batch"),
        ({"offsets": [0, 2.0, 5]}, TypeError, "integers"),
        ({"offsets": [[0, 2, 5]]}, ValueError, "flat list"),
        ({"offsets": []}, ValueError, "one entry per expert"),
        ({"offsets": Routing((0, 2, 6))}, ValueError, "number of rows, 5"),
    ],
)
def test_bad_arguments_are_refused(change, error, message):
    good = dict(zip(("x", "w", "dy", "offsets"), arguments([2, 3], 4, 5), strict=True))
    with pytest.raises(error, match=message):
        grouped_backward(**good | change)


@pytest.mark.parametrize("variant", grouped_backward.variants[1:])
def test_tensor_cores_refuse_other_types_by_name(variant):
    for dtype, arch in ((np.float32, "sm_90a"), (bfloat16, "sm_75")):
        problem, _ = grouped_backward.describe(*arguments([2], 8, 8, dtype))
        with pytest.raises(Unserved, match=variant):
            grouped_backward.variant(variant).plan(problem, Target(arch))


def test_every_routing_of_a_shape_shares_one_plan():
    x, w, dy, _ = arguments([2, 3], 4, 5)
    routing = Routing((0, 2, 5))
    problem, inputs = grouped_backward.describe(x, w, dy, routing)
    assert inputs["offsets"] is routing.table
    for offsets in ([0, 5, 5], np.array([0, 1, 5], ">u2"), np.arange(6)[[0, 3, 5]]):
        other, inputs = grouped_backward.describe(x, w, dy, offsets)
        assert other == problem
        assert (inputs["offsets"].dtype, inputs["offsets"].tolist()) == (np.int32, list(offsets))


def test_offsets_changed_in_place_are_read_afresh(device):
    x, w, dy, ends = arguments([2, 3], 4, 5)
    assert grouped_backward(x, w, dy, ends, device=device)[1][0].any()
    ends[1] = 0
    assert not grouped_backward(x, w, dy, ends, device=device)[1][0].any()


@pytest.mark.parametrize("variant", grouped_backward.variants)
def test_one_experts_nans_do_not_reach_its_neighbours(variant, device):
    x, w, dy, ends = arguments([5, 70, 3], 24, 40)
    if refusal := grouped_backward.case(x, w, dy, ends).refusal(variant, device):
        pytest.skip(refusal)
    clean_dx, clean_dw = grouped_backward(x, w, dy, ends, variant=variant, device=device)
    x[5:75], dy[5:75], w[1] = np.nan, np.inf, np.nan
    dx, dw = grouped_backward(x, w, dy, ends, variant=variant, device=device)
    others = np.r_[0:5, 75:78]
    assert np.isfinite(clean_dx).all() and np.isfinite(clean_dw).all()
    np.testing.assert_array_equal(dx[others], clean_dx[others])
    np.testing.assert_array_equal(dw[::2], clean_dw[::2])
    assert np.isnan(dw[1]).all()


@pytest.mark.parametrize(
    ("variant", "dtype"), [("scalar", bfloat16), ("plan", np.float16), ("wide", np.float16)]
)
def test_turing_has_its_own_instructions(variant, dtype):
    case = grouped_backward.case(*arguments([19, 0, 5], 33, 17, dtype))
    assert case.verify(variant, Emulator(arch="sm_75")).ok


def test_bfloat16_rounds_to_even_without_the_instruction():
    w = np.array([[[1, 1 + 2**-7, -1, np.inf, np.nan], [2**-8, 2**-8, -3 * 2**-9, 0, 0]]], bfloat16)
    dy, x = np.ones((1, 2), bfloat16), np.ones((1, 5), bfloat16)
    dx, _ = grouped_backward(x, w, dy, [0, 1], variant="scalar", device=Emulator(arch="sm_75"))
    np.testing.assert_array_equal(dx.astype(float), [[1, 1 + 2**-6, -1 - 2**-7, np.inf, np.nan]])


@pytest.mark.parametrize(
    ("variant", "arch", "rows", "config"),
    [("wide", "sm_75", 1030, {"STEP": 64}), ("wgmma", "sm_90a", 4300, {"STAGES": 4, "SPLIT_COST": 4096})],
)
def test_a_long_sum_is_made_in_stretches(variant, arch, rows, config):
    case = grouped_backward.case(*arguments([rows], 8, 8))
    verdict = case.verify(variant, Emulator(arch=arch, sm_count=1), config)
    assert verdict.ok
    assert verdict.run.accesses("dw", "atomic")
