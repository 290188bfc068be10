"""A property test that fails must fail the same way when it is run alone."""

import importlib

from hypothesis import given, settings
from hypothesis import strategies as st


def examples():
    drawn = []

    @settings(max_examples=300)
    @given(st.integers(0, 2**32))
    def draw(number):
        drawn.append(number)

    draw()
    return drawn


def test_examples_do_not_depend_on_what_has_been_imported(tmp_path, monkeypatch):
    before = examples()
    (tmp_path / "literals.py").write_text(f"NUMBERS = {list(range(5000, 6000))}")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("literals")
    assert examples() == before
