import json
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from click.testing import CliRunner

from paddle_facekp.cli import facekp
from paddle_facekp.images import write_image
from paddle_facekp.structures.schemes import get_scheme
from paddle_facekp.viz.scheme_map import get_schematic_points

FACE = get_schematic_points(get_scheme(68)) / 2 + (100, 60)  # the outer eye corners are 77 apart


def write_table(path, faces):
    lines = ["," + ",".join(map(str, range(136)))]
    lines += [",".join([name, *map(str, face.ravel())]) for name, face in faces.items()]
    path.write_text("\n".join(lines), encoding="utf-8")


def run_eval(*arguments):
    return CliRunner().invoke(facekp, ["eval", *arguments], catch_exceptions=False)


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """Two label files of one face each; near.csv is 2% off on both, and far.csv 5% off on only one."""
    monkeypatch.chdir(tmp_path)
    for name in ("a", "b&c"):
        write_image(f"{name}.png", np.zeros((200, 200, 3), np.uint8))
        write_table(tmp_path / f"{name}.csv", {f"{name}.png": FACE})
    write_table(tmp_path / "near.csv", dict.fromkeys(["b&c.png", "a.png"], np.add(FACE, (1.54, 0))))
    write_table(tmp_path / "far.csv", {"a.png": np.add(FACE, (0, 3.85))})
    return tmp_path


BOTH = ["--data", "a.csv", "--data", "b&c.csv", "--predictions", "near.csv", "--predictions", "far.csv"]


def test_sets_are_joined_and_files_compared(directory):
    rows = {
        line[:22].strip(): line[22:].split() for line in run_eval(*BOTH, "--per-point").stdout.splitlines()
    }
    assert rows["NME"][::3] == ["2.00", "52.50"]
    assert rows["missed faces"] == ["0", "1"]
    assert rows["NME minus the first's"][0] == "+50.50"
    assert rows["30 nose_tip"] == ["2.00", "100.00", "52.50", "50.00"]


def test_json_holds_fractions(directory):
    near, far = map(json.loads, run_eval(*BOTH, "--json", "-").stdout.splitlines())
    assert (near["faces"], near["nme"], near["auc"]) == pytest.approx((2, 0.02, 0.8))
    assert (far["missed"], far["nme_found"], far["failure_rate"]) == pytest.approx((1, 0.05, 0.5))


@pytest.mark.skipif(sys.platform == "win32", reason="< is not allowed in file names there")
def test_the_report_embeds_its_images_and_keeps_names_as_text(directory):
    (directory / "near.csv").rename("<script>$x^$.csv")
    (directory / "report.html").write_text("earlier")
    assert run_eval(*BOTH[:4], "--predictions", "<script>$x^$.csv", "--report", "report.html").exit_code == 0
    tags, parser, page = [], HTMLParser(), (directory / "report.html").read_text(encoding="utf-8")
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert len(sources) == 4 and all(source.startswith("data:image/") for source in sources)
    assert not {"script", "link"} & {tag for tag, _ in tags}
    assert "&lt;script&gt;$x^$.csv" in page and "b&amp;c.png" in page
    assert (directory / "report-earlier.html").read_text() == "earlier"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--json", "a.csv"], "is an input"),
        (["--group", "x"], "unknown group"),
        (["--data", "no.csv"], "no.csv"),
    ],
)
def test_invalid_arguments_get_one_line(directory, arguments, message):
    result = run_eval(*BOTH, *arguments)
    assert result.exit_code == 1 and message in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("option", "name"), [("--json", "p.jsonl"), ("--csv", "p.csv"), ("--parquet", "p.parquet")]
)
def test_the_records_of_infer_are_scored(tmp_path, monkeypatch, portrait, predictor, option, name):
    monkeypatch.chdir(tmp_path)
    write_image("face.png", portrait)
    write_table(tmp_path / "labels.csv", {"face.png": predictor(portrait).points[0]})
    assert CliRunner().invoke(facekp, ["infer", "face.png", option, name]).exit_code == 0
    record = json.loads(run_eval("--data", "labels.csv", "--predictions", name, "--json", "-").stdout)
    assert record["missed"] == 0 and record["nme"] < 0.001


@pytest.mark.parametrize("mode", [[], ["--end-to-end"]])
def test_the_bundled_model_is_scored_without_paddle(tmp_path, portrait, predictor, mode):
    write_image(tmp_path / "face.png", portrait)
    write_table(tmp_path / "labels.csv", {"face.png": predictor(portrait).points[0]})
    code = "import sys; sys.modules['paddle'] = None; from paddle_facekp.cli import main; main()"
    command = [sys.executable, "-c", code, "eval", "--data", tmp_path / "labels.csv", "--json", "-", *mode]
    record = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (record["name"], record["missed"]) == ("fast", 0) and record["nme"] < 0.03
