import numpy as np
import pytest

import workbench as wb
from workbench.geometry.lines import Field, Lines
from workbench.ops.lines.matvec import SCALE_BOX, sample_arguments

scaled_matvec = wb.ops.scaled_matvec
DISTINCT = [field for field in Field if not field.name.endswith("S")]
WEIGHTS, SCALES, X = sample_arguments(Field.E2M1, Field.E4M3, 16, 2, 96, np.random.default_rng(0)).args


def case_of(field, scale_field, group, rows, columns):
    call = sample_arguments(field, scale_field, group, rows, columns, np.random.default_rng(0))
    return scaled_matvec.case(*call.args, **call.kwargs)


@pytest.mark.parametrize("variant", scaled_matvec.variants)
def test_a_product_worked_in_plain_loops(variant, device):
    rng = np.random.default_rng(1)
    weights = rng.choice([0, 0.5, -1, 1.5, -2, 3, -4, 6], (3, 96))
    scales = rng.choice([0.25, -0.5, 1.75, 3], (3, 6))
    expected = [sum(weights[r, k] * scales[r, k // 16] * X[k] for k in range(96)) for r in range(3)]
    # Two slots of each row's last word of scales are spare, and must not reach the result.
    packed_scales = Field.E4M3.pack(np.pad(scales, [(0, 0), (0, 2)], constant_values=np.nan))
    y = scaled_matvec(Field.E2M1.pack(weights), packed_scales, X, variant=variant, device=device)
    np.testing.assert_allclose(y, expected, rtol=1e-4)


@pytest.mark.parametrize("variant", ["shuffle", "pipelined"])
@pytest.mark.parametrize("turn", range(len(DISTINCT)), ids=lambda turn: DISTINCT[turn].name)
def test_every_field_serves_as_weights_and_as_scales(turn, variant, device):
    field, scale_field, group = DISTINCT[turn], DISTINCT[turn - 3], (16, 32, 48, 256)[turn % 4]
    result = case_of(field, scale_field, group, 3, 384 + field.per_word).verify(
        variant, device, profile=False
    )
    assert result.error < 1e-5


def test_scales_come_from_the_lane_that_the_model_names():
    lines = Lines(SCALE_BOX, "E4M3")
    run = case_of(Field.E2M1, Field.E4M3, 16, 1, 1024).profile("shuffle")
    loads = run.touched("scales", "read")
    np.testing.assert_array_equal(loads["thread"], loads["element"] // lines.words)

    groups = np.arange(0, 1024, Field.E2M1.per_word) // 16  # of each lane's word of weights, step by step
    lanes, _, _ = lines.locate(np.stack(np.unravel_index(groups, SCALE_BOX), axis=-1))
    routes = np.repeat(lanes.reshape(-1, 32), lines.shuffles_per_read, axis=0)
    np.testing.assert_array_equal([shuffle.sources for shuffle in run.shuffles[: len(routes)]], routes)


def test_a_group_that_the_ladder_refuses_still_has_a_default():
    case = case_of(Field.Q4S, Field.F16, 12, 2, 48)
    assert "multiple of 16" in case.refusal("pipelined")
    assert case.verify().ok


def test_a_group_longer_than_the_row_is_one_scale():
    y = scaled_matvec(WEIGHTS, np.full((2, 1), 2, np.float32), X, scale_field="f32", group=10**30)
    np.testing.assert_allclose(y, 2 * Field.E2M1.unpack(WEIGHTS) @ X, rtol=1e-4)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": X[:-1]}, ValueError, r"\(96,\).*\(95,\)"),
        ({"x": X.astype(np.float64)}, TypeError, "float32, not float64"),
        ({"scales": SCALES[:, :1]}, ValueError, r"\(2, 2\), not \(2, 1\).*6 scales"),
        ({"scales": SCALES[:1]}, ValueError, r"\(2, 2\), not \(1, 2\)"),
        ({"weights": WEIGHTS.view(np.uint8)}, TypeError, "uint32 words"),
        ({"weights": WEIGHTS[0]}, ValueError, "2 axes"),
        ({"field": "E3M4"}, ValueError, "E3M4.*E2M1"),
        ({"group": 0}, ValueError, "at least 1"),
        ({"group": 16.0}, TypeError, "integer"),
    ],
)
def test_bad_input_is_refused(change, error, message):
    with pytest.raises(error, match=message):
        scaled_matvec(**{"weights": WEIGHTS, "scales": SCALES, "x": X, **change})
