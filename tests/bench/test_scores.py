import pytest
from rich.console import Console

from tests.bench.made_up import CARD, made_up
from workbench.bench.report import report
from workbench.bench.results import LOG, Results
from workbench.bench.scores import scores, standings
from workbench.draw.benchmark import benchmark_picture

FAR = {"wide": 0.4, "conflict-free": 0.5, "slow": 9, "fast": 2, "copy": 0.09}  # target 1: half the peer
NEAR = {"conflict-free": 1.25, "fast": 1.2, "copy": 0.9}  # target 1: 90% of the limit


def test_the_default_is_held_to_the_fastest_peer_and_the_limit():
    results = made_up({"far": FAR, "near": NEAR})
    far, near = scores(results)
    assert (far.default.name, far.ranked[0].name, far.peer.name) == ("conflict-free", "wide", "fast")
    assert [far.target_ms, near.target_ms, far.of_target, near.of_target] == pytest.approx([1, 1, 2, 0.8])
    (standing,) = standings(results)
    assert (standing.of_target, standing.speedup) == pytest.approx((1.6**0.5, (4 * 0.96) ** 0.5))
    assert (standing.worst.facts.case, standing.shortfalls) == ("near", [])


@pytest.mark.parametrize(
    ("cases", "shortfall"),
    [
        ({"near": NEAR}, "the mean is under its target"),
        ({"far": FAR, "lost": NEAR | {"fast": 1.1}}, "1 under 0.95× the peer"),
        (
            {"far": FAR, "alone": {"wide": 1, "copy": 1, "fast": None}},
            "1 of 2 cases lack a time, peer or limit",
        ),
        ({"far": FAR | {"direct": None}}, "1 of our rows failed"),
    ],
)
def test_each_way_to_miss_is_printed(cases, shortfall):
    results, console = made_up(cases), Console(width=250, record=True)
    assert standings(results)[0].shortfalls == [shortfall]
    console.print(*report(results))
    assert f"NOT met: {shortfall}" in console.export_text()
    picture = benchmark_picture(results)
    assert CARD in picture.caption and shortfall in picture.rows[-1][-1].text


def test_a_product_is_limited_by_the_gemm_and_held_to_its_rate():
    times = {"wgmma": 2.5, "fast": 2.5, "copy": 0.1}
    results = made_up({"large": times}, "grouped_backward", flops=10**12, tensor_cores=True, least_tflops=550)
    assert scores(results)[0].limit_ms == pytest.approx(2)  # at the made-up 500 TFLOP/s
    assert "a large product runs at 400 TFLOP/s, under 550" in standings(results)[0].shortfalls


def test_a_log_whose_last_line_is_cut_still_loads(tmp_path):
    results = made_up({"far": FAR})
    for fact in [results.setup, *results.cases.values(), *results.rows.values()]:
        results.save(fact, tmp_path)
    with (tmp_path / LOG).open("a") as log:
        log.write('{"fact": "Ro')
    assert Results.load(tmp_path) == results
