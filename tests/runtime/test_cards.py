import pytest

from workbench.runtime import CARDS, Target, find_card


@pytest.mark.parametrize(
    ("card", "threads", "registers", "shared", "blocks", "limit"),
    [
        ("H100", 256, 64, 0, 4, "registers"),
        ("H100", 32, 16, 0, 32, "blocks"),
        ("H100", 1024, 65, 0, 0, "registers"),
        ("A100", 128, 33, 0, 12, "registers"),  # 33 rounds up to 40
        ("A100", 128, 16, 41 * 1024, 3, "shared memory"),  # the system takes 1 KB a block
        ("T4", 128, 16, 32 * 1024, 2, "shared memory"),
        ("rtx4090", 1024, 16, 0, 1, "threads"),
    ],
)
def test_occupancy(card, threads, registers, shared, blocks, limit):
    occupancy = find_card(card).occupancy(threads, registers, shared)
    assert occupancy.blocks == blocks and limit in occupancy.limited_by


def test_the_roofline_takes_the_slower_of_memory_and_arithmetic():
    assert CARDS["T4"].bound_ms(320e6, 1e6) == pytest.approx(1)
    assert CARDS["T4"].bound_ms(320e6, 130e9, tensor_cores=True) == pytest.approx(2)


def test_an_architecture_belongs_to_its_generation():
    archs = ("sm_70", "sm_86", "sm_89", "sm_90a", "sm_103", "sm_121")
    assert [Target(arch).generation for arch in archs] == [
        "sm_75",
        "sm_80",
        "sm_80",
        "sm_90a",
        "sm_100",
        "sm_120",
    ]
