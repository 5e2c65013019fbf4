"""The documentation is current: its examples parse, its links lead somewhere."""

import re

import pytest

from docs import generate_reference
from harness import ROOT, run_tool
from harness.backend import fresh_backend  # noqa: F401

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("docs/internals/*.md")),
    *sorted(ROOT.glob("examples/**/*.md")),
]
DEFINITIONS = sorted(
    path
    for folder in ("dialects", "passes", "conversions")
    for path in ROOT.glob(f"{folder}/*/*.td")
)


def examples(path):
    """The fenced blocks of MLIR."""
    text = path.read_text(encoding="utf-8")
    return re.findall(r"^ *```mlir\n(.*?)^ *```$", text, re.M | re.S)


def name(path):
    return str(path.relative_to(ROOT))


@pytest.mark.parametrize("path", [p for p in PAGES + DEFINITIONS if examples(p)], ids=name)
def test_mlir_examples_parse_and_verify(path):
    source = "// -----\n".join(examples(path))
    printed = run_tool("frit-opt", "--split-input-file", source=source).stdout
    assert printed.count("// -----") == len(examples(path)) - 1


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/api.md",
        "docs/builder.md",
        "docs/control.md",
        "docs/jax.md",
        "docs/onnx.md",
    ],
)
def test_the_first_python_examples_run(page, capsys):
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```$", text, re.M | re.S)
    for block in blocks[: None if page == "README.md" else 1]:
        exec(block, {})
        assert capsys.readouterr().out


def read_prose(path):
    return re.sub(r"```.*?```", "", path.read_text(encoding="utf-8"), flags=re.S)


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", read_prose(path), re.M)
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("path", PAGES, ids=name)
def test_links_lead_to_files_and_headings(path):
    def leads_somewhere(link):
        file, _, anchor = link.partition("#")
        target = path.parent / file if file else path
        return target.exists() and (not anchor or anchor in list_anchors(target))

    prose = re.sub(r"`[^`\n]*`", "", read_prose(path))
    links = re.findall(r"\]\((?!https?:)([^)\s]+)", prose)
    assert [link for link in links if not leads_somewhere(link)] == []


@pytest.mark.parametrize("path", PAGES, ids=name)
def test_the_paths_that_a_page_names_exist(path):
    folders = "api|bench|cmake|conversions|dialects|docs|examples|passes|runtime|test|tools"
    named = re.findall(rf"`((?:{folders})/[\w./-]+)`", read_prose(path))
    assert [each for each in named if not (ROOT / each).exists()] == []


@pytest.mark.skipif(not generate_reference.TABLEGEN.exists(), reason="needs mlir-tblgen")
def test_reference_is_current():
    written = {
        p.name: p.read_text(encoding="utf-8") for p in generate_reference.REFERENCE.iterdir()
    }
    stale = [
        page for page, text in generate_reference.pages().items() if written.pop(page, "") != text
    ]
    assert stale + list(written) == [], "run ./dev docs"
