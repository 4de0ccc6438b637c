import pytest

pytest.importorskip("anywidget")
