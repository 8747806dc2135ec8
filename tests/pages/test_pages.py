"""The HTML pages, in the Chromium on PATH. KILN names the command. Screenshots go to target/screenshots."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, sync_playwright

ROOT = Path(__file__).parents[2]
HEADER = "name,stage,target,instructions,waves\n"
MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH"
    with sync_playwright() as playwright:
        # No name resolves, so Chromium's own services stay offline too.
        flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def page(browser: Browser, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Page]:
    """Fails the test if the page raises an error or asks for anything but itself."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / ".cache"))
    page = browser.new_page(viewport={"width": 1400, "height": 860}, offline=True)
    page.set_default_timeout(300_000)
    events: list[str] = []
    page.on("request", lambda request: events.append(request.url))
    page.on("pageerror", lambda error: events.append(error.message))
    page.on("console", lambda message: events.append(message.text))
    yield page
    page.close()
    assert events == [(tmp_path / "page.html").as_uri()]


def kiln(arguments: str, *paths: Path) -> None:
    subprocess.run([os.environ["KILN"], *arguments.split(), *paths], check=True, capture_output=True)


def show(page: Page, arguments: str, *paths: Path) -> None:
    kiln(f"{arguments} --html page.html", *paths)
    page.goto(Path("page.html").resolve().as_uri())


def column(page: Page, number: int) -> list[str]:
    return page.locator(f"#shaders td:nth-child({number})").all_text_contents()


def test_the_report_sorts_filters_and_keeps_names_text(page: Page) -> None:
    Path("a.csv").write_text(f"{HEADER}sky,frag,x,100,16\nsea,frag,x,200,8\n{MARKUP},comp,x,50,4\n")
    Path("b.csv").write_text(f"{HEADER}sky,frag,x,90,16\nsea,frag,x,260,10\n{MARKUP},comp,x,50,4\n")
    show(page, "report a.csv b.csv")
    assert column(page, 4) == ["sea frag x", f"{MARKUP} comp x", "sky frag x"]
    assert column(page, 3) == ["+30.00%", "0.00%", "-10.00%"]
    assert page.locator("img").count() == 0
    bars = page.locator("#changes > div").all_text_contents()
    assert [bar for bar in bars if not bar.startswith("0")] == ["1-25 to -10%", "125 to 50%"]
    assert page.locator("#values .after[title='1']").count() == 3
    page.get_by_role("button", name="before").click()
    assert column(page, 1) == ["200", "100", "50"]
    page.get_by_role("button", name="before").click()
    assert column(page, 1) == ["50", "100", "200"]
    page.fill("#filter", "SEA")
    page.select_option("#metric", "waves")
    assert page.locator("#shaders .helped").all_text_contents() == column(page, 3) == ["+25.00%"]
    page.fill("#filter", "nothing")
    assert page.text_content("#shown") == "0 of 0"


def test_the_report_shows_diffs_of_real_listings(page: Page) -> None:
    kiln("compile --stats a.csv -o a --emit asm", ROOT / "samples")
    kiln("compile --stats b.csv -o b --emit asm --force-spills", ROOT / "samples")
    show(page, "report a.csv b.csv --listings a b")
    page.locator("summary", has_text="lit frag").click()
    added = page.locator("details[open] .hurt")
    assert added.first.is_visible() and any("store" in line for line in added.all_text_contents())
    page.screenshot(path=ROOT / "target/screenshots/report.png", full_page=True)


def test_a_large_report_draws_only_what_is_asked_for(page: Page) -> None:
    for name, step in [("a.csv", 0), ("b.csv", 1)]:
        rows = (f"app{n}/s,frag,x,{100 + n % 5000 + step * (n % 7)},16\n" for n in range(100_000))
        Path(name).write_text(HEADER + "".join(rows))
    show(page, "report a.csv b.csv")
    assert page.text_content("#shown") == "200 of 100000"
    assert page.locator("*").count() < 5000
    page.click("#more")
    assert len(column(page, 4)) == 400
    page.fill("#filter", "app99999/")
    assert column(page, 2) == ["5103"]


def test_the_explanation_ties_source_listing_and_graph_together(page: Page) -> None:
    Path("lit.frag").write_text((ROOT / "samples/lit.frag").read_text().replace("discard;", f"discard; // {MARKUP}"))
    show(page, "explain lit.frag -t gfx900,agx-g13")
    assert "of 10 waves" in page.inner_text("#occupancy")
    assert MARKUP in page.inner_text("#lines") and page.locator("img").count() == 0
    line = page.locator("#lines tr", has_text="texture(albedo_map")
    line.click()
    chosen = page.locator("#listing .instruction.chosen").all_text_contents()
    assert len(chosen) == int(line.locator("td").first.inner_text()) and any("image_sample" in text for text in chosen)
    assert page.locator("#flow rect").count() == page.locator("#listing .label").count() > 3
    assert page.locator("#flow .back").count() == 1
    page.screenshot(path=ROOT / "target/screenshots/explain.png")
    page.select_option("#shader", "lit frag agx-g13")
    assert "halves" in page.inner_text("#headline")
