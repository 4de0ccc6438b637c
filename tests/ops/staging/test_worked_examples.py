import doctest

import pytest

from workbench.geometry import sliding, tiling, window
from workbench.ops.staging import image
from workbench.ops.tiling import move


@pytest.mark.parametrize("module", [tiling, window, sliding, image, move], ids=lambda module: module.__name__)
def test_the_worked_example_holds(module):
    result = doctest.testmod(module)
    assert result.attempted and not result.failed
