"""Formulas, durations and shared texts, stored as Excel stores them."""

import datetime
import json
import re
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import reknit


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(rows, change=str, prepare=id):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    prepare(book)
    book.save("draft.xlsx")
    with zipfile.ZipFile("draft.xlsx") as draft, zipfile.ZipFile("in.xlsx", "w") as file:
        for name in draft.namelist():
            file.writestr(name, change(draft.read(name).decode()))


def test_only_formulas_that_read_a_filled_cell_lose_their_result(run):
    def prepare(book):
        book.create_sheet("Sums").append(["=SUM(Sheet!D:D)", "=SUM(ages)", "=A1+1"])
        book.defined_names["ages"] = openpyxl.workbook.defined_name.DefinedName(
            "ages", attr_text="Sheet!$A$2:$A$9"
        )

    def as_excel_stores(xml):
        xml = re.sub(r"</f><v ?/?>(</v>)?", "</f><v>7</v>", xml)
        xml = re.sub(r'"C3">(<f>.*?</f>)<v>7', r'"C3" t="str">\1<v>', xml)
        xml = xml.replace("<f>B2/3</f>", '<f t="shared" ref="D2:D9" si="0">B2/3</f>')
        return re.sub(r"<f>B\d/3</f>", '<f t="shared" si="0"/>', xml)

    rows = [
        [20 + n, None if n == 3 else 50 + n, f'=IF(B{n}="","",B{n})', f"=B{n}/3", f"=T[@age]+D{n}"]
        for n in range(2, 10)
    ]
    save([["age", "weight", "guarded", "third", "both"], *rows], as_excel_stores, prepare)
    run("impute", "in.xlsx", "-o", "out.xlsx", "--method", "mean", "--report", "out.json")
    counts = json.loads(Path("out.json").read_text())["table"]
    assert (counts["filled"], counts["unfilled"]) == (1, 1)
    formulas = openpyxl.load_workbook("out.xlsx").active
    assert [cell.value for cell in formulas[3]][2:] == rows[1][2:]
    results = openpyxl.load_workbook("out.xlsx", data_only=True)
    assert [row[2:] for row in results.active.values][1:4] == [(7,) * 3, (None,) * 3, (7,) * 3]
    assert next(results["Sums"].values) == (None, 7, None)
    cells = pd.read_csv("out.cells.csv")
    assert cells[["column", "status"]].to_numpy().tolist() == [
        ["weight", "filled"],
        ["guarded", "unfilled"],
    ]


def test_durations_pass_a_day():
    stays = [datetime.timedelta(hours=hours) for hours in (2.5, 26, 300)]
    save([["id", "stay"], *enumerate([*stays, None])])
    table = reknit.read("in.xlsx")
    assert table["stay"].dropna().tolist() == stays
    reknit.write(table.ffill(), "out.xlsx")
    assert openpyxl.load_workbook("out.xlsx").active["B5"].value == stays[-1]


def test_a_removed_name_is_nowhere_in_the_file():
    def with_comment(book):
        book.active["A2"].comment = openpyxl.comments.Comment("secret", "")

    save([["name", "age"], ["secret", 30], ["b", 40]], prepare=with_comment)
    reknit.write(reknit.read("in.xlsx")[1:], "out.xlsx")
    with zipfile.ZipFile("out.xlsx") as file:
        assert not any(b"secret" in file.read(name) for name in file.namelist())
    assert pd.read_excel("out.xlsx").to_numpy().tolist() == [["b", 40]]


def test_merged_cells_the_1904_system_and_a_prefixed_namespace():
    def prepare(book):
        book.epoch = openpyxl.utils.datetime.MAC_EPOCH
        book.active.merge_cells("A2:A3")
        book.active.merge_cells("B4:C4")

    def prefixed(xml):
        if "<sheetData" not in xml:
            return xml
        return re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x=")

    day = datetime.datetime(2024, 1, 31)
    save([["ward", "age", "seen"], ["a", 30, day], [None, 40, day], ["b", 50]], prefixed, prepare)
    table = reknit.read("in.xlsx")
    assert table["ward"].tolist() == ["a", "a", "b"]
    reknit.write(table.ffill(), "out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert (sheet["C4"].value, list(map(str, sheet.merged_cells))) == (day, ["A2:A3"])


def test_strict_workbooks_and_far_stray_cells_are_refused():
    old, new = "http://schemas.openxmlformats.org/", "http://purl.oclc.org/ooxml/"
    save([["a"], [1]], lambda x: re.sub(old + r"(spreadsheetml|officeDocument)/2006/", new, x))
    with pytest.raises(reknit.ReknitError, match="Strict"):
        reknit.read("in.xlsx")
    save([["a"], [1]], prepare=lambda book: book.active.cell(1_000_000, 16_000, "x"))
    with pytest.raises(reknit.ReknitError, match="stray cell"):
        reknit.read("in.xlsx")
