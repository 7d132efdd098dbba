import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_command_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs/make_commands.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run python docs/make_commands.py"


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_between_pages_lead_somewhere():
    broken = []
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("hardware/*.md")):
        for name, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert not broken
