import csv
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest
from support import AWKWARD_FILE, AWKWARD_LABEL, segsweep

from segsweep.core import InputError, compare
from segsweep.sweep import Results
from segsweep.sweep.analysis import figures, gallery, print_view
from segsweep.sweep.analysis.charts import METHOD_COLOURS
from segsweep.sweep.analysis.export import export
from segsweep.sweep.analysis.report import write_report


@pytest.fixture(scope="module")
def report(awkward, tmp_path_factory):
    segsweep("report", awkward, "--out", out := tmp_path_factory.mktemp("report"))
    return out


def test_the_report_has_each_table_and_figure_as_a_file(report):
    links = set(re.findall(r'href="((?:tables|figures)/[^"]+)"', (report / "index.html").read_text()))
    assert links == {file.relative_to(report).as_posix() for file in report.glob("*/*")}
    for name in ("significance.tex", "significance.csv", "medians.tex", "rank_sum_replica.csv", "timing.tex"):
        assert f"tables/{name}" in links
    for name in (
        "ssim-by-method-3-regions",
        "ssim-by-regions-method-1",
        "dice-ranks",
        "label-maps-3-regions",
        "islands-3-regions",
    ):
        assert f"figures/{name}.svg" in links
    paragraph = (report / "methods.txt").read_text()
    for phrase in ("99.9th percentile", "class indices", "Wilcoxon", "seed 0", "Departures", "c1 2.0"):
        assert phrase in paragraph


def test_the_report_draws_offline_and_shows_names_as_text(report, page):
    page.goto((report / "index.html").as_uri())
    page.wait_for_function("() => [...document.querySelectorAll('.chart')].every(chart => chart.querySelector('svg'))")
    assert AWKWARD_LABEL in page.locator("td").all_text_contents()
    assert AWKWARD_LABEL in page.locator(".legendtext").all_text_contents()
    assert any(AWKWARD_FILE in caption for caption in page.locator("figcaption").all_text_contents())


def test_names_stay_text_in_latex_and_figures(report):
    latex = (report / "tables/summary.tex").read_text()
    assert r"""\textless{}script\textgreater{}""" in latex and r"5\% a\_b\_ \$x\$ \textbackslash{}input\{x\}" in latex
    rows = [line for line in latex.splitlines() if " & " in line]
    assert len({row.count(" & ") for row in rows}) == 1 and not re.search(r"(?<!\\)[%_$#]", "".join(rows))
    assert AWKWARD_LABEL in ElementTree.parse(report / "figures/ssim-by-method-3-regions.svg").getroot().itertext()


@pytest.mark.parametrize("name", ["cells", "significance"])
def test_names_stay_text_in_spreadsheets(awkward, tmp_path, name):
    for suffix in ("csv", "xlsx"):
        export(Results(awkward).snapshot, name, tmp_path / f"table.{suffix}")
    values = [value for row in csv.reader((tmp_path / "table.csv").open()) for value in row]
    assert f"'{AWKWARD_LABEL}" in values and not any(value.startswith("=") for value in values)
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "table.xlsx")["table"] for cell in row]
    assert AWKWARD_LABEL in {cell.value for cell in cells} and "f" not in {cell.data_type for cell in cells}


def test_rebuilt_label_maps_give_the_stored_scores(awkward):
    snapshot = Results(awkward).snapshot
    clean, noisy = (gallery.rebuild(snapshot, 2, condition, 4) for condition in (0, 3))
    scores = [compare(clean.labels[name], noisy.labels[name], 4)["ssim"] for name in snapshot.names]
    np.testing.assert_allclose(scores, noisy.cells.ssim)


def test_methods_keep_their_colours_and_figures_print_as_pdf(awkward):
    snapshot = Results(awkward).snapshot
    looks = list(figures.looks(snapshot).values())
    assert [look.colour for look in looks] == [METHOD_COLOURS[name] for name in ("otsu", "kmeans", "pso", "ga", "ga")]
    assert len(set(looks)) == 5
    assert print_view.render(figures.rank_diagram(snapshot, "dice"), "pdf").startswith(b"%PDF")


def test_a_report_overwrites_no_foreign_page_and_a_bad_export_no_file(awkward, tmp_path):
    (tmp_path / "index.html").write_text("my site")
    with pytest.raises(InputError, match="not a segsweep report"):
        write_report(Results(awkward).snapshot, tmp_path)
    shutil.copy(tmp_path / "index.html", tmp_path / "old.csv")
    with pytest.raises(InputError, match="Did you mean 'significance'"):
        export(Results(awkward).snapshot, "signifcance", tmp_path / "old.csv")
    assert {file.read_text() for file in tmp_path.iterdir()} == {"my site"}
