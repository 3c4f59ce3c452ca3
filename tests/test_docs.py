"""The manual's Python examples run, and its links and commands exist."""

import importlib
import inspect
import re
import shlex
import shutil
from dataclasses import asdict
from pathlib import Path

import click
import pytest

import paddle_facekp
from paddle_facekp.cli import facekp
from paddle_facekp.data.practice import make_practice_set
from paddle_facekp.images import sample_photo
from paddle_facekp.training.config import Config, flatten_settings, load_config

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md"), ROOT / "data" / "README.md"])
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read_page(page):
    return page.read_text(encoding="utf-8")


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@parametrize_pages([page for page in PAGES if EXAMPLE.search(read_page(page))])
def test_python_examples_run(page, tmp_path, monkeypatch, portrait, make_video):
    monkeypatch.chdir(tmp_path)
    shutil.copy(sample_photo(), "photo.jpg")
    make_video(tmp_path / "clip.mp4", [portrait] * 3)
    make_practice_set("faces", 16)
    names = {}
    for example in EXAMPLE.findall(read_page(page)):
        exec(compile(example, str(page), "exec"), names)
    assert len(names) > 1


@parametrize_pages(PAGES)
def test_link_targets_exist(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", read_page(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


@parametrize_pages(PAGES)
def test_commands_parse(page):
    for line in re.findall(r"^facekp (?!.*\[)(.*)", read_page(page), re.MULTILINE):
        command, words = facekp, shlex.split(line, comments=True)
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        assert command is not None, line
        given, *_ = command.make_parser(click.Context(command)).parse_args(words)
        if line.startswith("train") and not str(given.get("config")).endswith(".yaml"):
            recipe = given.get("config") if isinstance(given.get("config"), str) else None
            load_config(recipe, [word for word in shlex.split(line, comments=True) if "=" in word])


def test_every_setting_is_documented():
    page = read_page(ROOT / "docs" / "train.md")
    assert [key for key, _ in flatten_settings(asdict(Config())) if f"`{key}`" not in page] == []


def test_the_api_page_has_true_signatures():
    rows = re.findall(
        r"^\| (?:`([a-z_.]+)` \| )?(`.*?`) \|", read_page(ROOT / "docs" / "api.md"), re.MULTILINE
    )
    exported = set()
    for module_name, cell in rows:
        module = importlib.import_module(f"paddle_facekp.{module_name}".rstrip("."))
        for name, arguments in re.findall(r"`(\w+)(\(.*?\))?`", cell):
            value = getattr(module, name)
            exported |= set() if module_name else {name}
            if arguments and "..." not in arguments:
                parameters = inspect.signature(value).parameters.values()
                actual = inspect.Signature([item.replace(annotation=item.empty) for item in parameters])
                assert arguments.replace('"', "'") == str(actual), name
    assert exported == set(paddle_facekp.__all__)
