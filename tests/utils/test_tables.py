import pytest

from paddle_facekp.utils.tables import escape_csv_cell, format_table, unescape_csv_cell


@pytest.mark.parametrize("text", ["=1+1", "+a", "-a", "@a", "\ta", "\ra"])
def test_formulas_are_escaped_reversibly(text):
    assert (escape_csv_cell(text), escape_csv_cell(text, is_path=True)) == (f"'{text}", f"./{text}")
    assert unescape_csv_cell(escape_csv_cell(text)) == text


@pytest.mark.parametrize("text", ["", "a=b", "'quoted'"])
def test_other_text_is_unchanged(text):
    assert escape_csv_cell(text) == unescape_csv_cell(text) == text


def test_columns_are_aligned():
    assert format_table([["a", "b"], ["long", ""]]) == "a      b\nlong"
