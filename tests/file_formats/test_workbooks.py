import polars as pl
import pytest
import xlsxwriter

from glie import GlieError
from glie.api.logs import read_log

HEADER = ["episode", "date", "state", "action", "reward", "next_state", "terminated", "comment"]
ROW = [1, "2024-01-31", "A", "go", 1, "B", True, "text"]


def write_error_cell(path, header, error_value):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate([HEADER, ROW, [2, *ROW[1:]]]):
            sheet.write_row(2 + index, 1, row)
        sheet.write_formula(4, 1 + HEADER.index(header), "=NA()", None, error_value)
    return path


@pytest.mark.parametrize("header", HEADER[:-1])
@pytest.mark.parametrize("error_value", ["#N/A", "#REF!", "#VALUE!"])
def test_error_cell_is_refused(tmp_path, header, error_value):
    with pytest.raises(GlieError, match=f'row 5, column "{header}": "{error_value}"'):
        read_log(write_error_cell(tmp_path / "log.xlsx", header, error_value))


def test_error_cell_in_unused_column_is_ignored(tmp_path):
    log = read_log(write_error_cell(tmp_path / "log.xlsx", "comment", "#DIV/0!"))
    assert log.terminated.tolist() == [True, True]


def test_error_value_exported_to_csv_is_not_a_label(write_file):
    with pytest.raises(GlieError, match='row 2, column "sp": "#REF!" is a spreadsheet error'):
        read_log(write_file("s,a,r,sp\nA,go,1,#REF!"))


def test_text_cell_may_have_a_thousands_separator_but_a_number_cell_may_not(tmp_path):
    path, columns = tmp_path / "log.xlsx", {"s": "A", "a": "go", "done": True}
    pl.DataFrame({"r": [1.125, 980], **columns}).write_excel(path)
    assert read_log(path).reward.tolist() == [1.125, 980]
    pl.DataFrame({"r": ["1.250", "980"], **columns}).write_excel(path)
    with pytest.raises(GlieError, match="could group thousands"):
        read_log(path)


def write_hidden_sheet(path, visible_header):
    with xlsxwriter.Workbook(path) as book:
        for name, header, reward in (("old", "sar", 1), ("current", visible_header, 2)):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, [*header, "done"])
            sheet.write_row(1, 0, ["A", "go", reward, True])
        sheet.activate()
        book.get_worksheet_by_name("old").hide()
    return path


def test_visible_sheet_is_preferred(tmp_path):
    assert read_log(write_hidden_sheet(tmp_path / "log.xlsx", "sar")).reward.tolist() == [2]


def test_hidden_sheet_does_not_replace_a_misnamed_visible_sheet(tmp_path):
    with pytest.raises(GlieError, match='only the hidden sheet "old"'):
        read_log(write_hidden_sheet(tmp_path / "log.xlsx", "saz"))
