"""--kernel-html, in headless Chromium."""

import json
import os
import shutil

import pytest

HOSTILE = "</script><img src=x onerror=\"document.title='run'\"><!--$data"


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    assert shutil.which("chromedriver"), "install chromium and chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    # Chromium's sandbox refuses root.
    for argument in (
        "--headless",
        "--window-size=1400,900",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ):
        options.add_argument(argument)
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


@pytest.fixture
def page(browser, project):
    class Page:
        def open(self):
            browser.get((project.path / "page.html").as_uri())

        def all(self, selector):
            return browser.find_elements("css selector", selector)

        def texts(self, selector):
            return [each.text for each in self.all(selector)]

    yield Page()
    assert browser.get_log("browser") == []


def test_grids_filters_and_heat_maps(project, lossy_gemm, page, browser):
    lossy_gemm("dtype=['fp32', 'fp16'], tile=[4, 8], m=16, n=24, k=[8, 12], inputs='positive'")
    project.spawn("-m", "smoke", "-n2", "--kernel-html=page.html")
    page.open()
    assert page.texts("#totals span") == ["2 failed", "6 passed"]
    assert page.texts("#grids th") == ["", "4", "8", "fp16", "fp32"]
    assert page.texts("#grids button") == ["✓ 2", "✗ 1/2"] * 2
    assert "VGPRs" in page.texts("#cases th")

    page.all("#grids button")[1].click()
    assert page.texts("#shown") == ["1–2 of 2"]
    assert "c: 384 wrong of 16 × 24" in page.texts("#detail h3")
    # An element is 15 pixels wide, so the first tile ends at 120.
    pixel = "return [...arguments[0].getContext('2d').getImageData(arguments[1], 5, 1, 1).data]"
    inside, border = (browser.execute_script(pixel, *page.all("canvas"), x) for x in (110, 120))
    assert inside[0] > 2 * inside[2]
    assert border == [0x1C, 0x24, 0x30, 255]

    page.all("#text")[0].send_keys("K8")
    assert page.texts("#cases .badge") == ["passed"]
    assert not page.all("canvas")


def test_findings_show_their_source_and_users_text_stays_text(project, page, browser):
    project.write("k.hip", f"__global__ void k(int* y) {{\n  y[9] = 1;  // {HOSTILE}\n}}")
    project.write(
        "test_it.py",
        f"""
        import pytest

        @pytest.mark.smoke(tile=[{HOSTILE!r}, "__proto__"])
        @pytest.mark.parametrize("name", [{HOSTILE!r}])
        def test(gpu, tile, name):
            gpu.kernel("k.hip", "k").launch(gpu.out(1, "int32"), grid=1, block=1)
        """,
    )
    project.run("--kernel-html=page.html").assert_outcomes(failed=2)
    page.open()
    assert page.texts("#detail mark")[0].strip() == f"2    y[9] = 1;  // {HOSTILE}"
    assert HOSTILE in page.texts("#cases .id")[0]
    assert (browser.title, page.all("img")) == ("Kernel tests", [])
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_ten_thousand_cases_make_a_page_of_bounded_size(project, lossy_gemm, page, browser):
    from selenium.webdriver.support.wait import WebDriverWait

    from pytest_kernels.report import html

    lossy_gemm("dtype='fp32', tile=8, m=16, n=24, k=[8, 12], inputs='positive'")
    project.run("-m", "smoke", "--kernel-json=r.json")
    report = json.loads((project.path / "r.json").read_text())
    report["cases"] = [
        report["cases"][n % 10 == 0] | {"nodeid": f"f::case{n}_", "axes": {"tile": n % 500}}
        for n in range(10_000)
    ]
    (project.path / "page.html").write_text(html.page(report), encoding="utf-8")
    assert (project.path / "page.html").stat().st_size < 3e6
    page.open()
    assert page.texts("#shown") == ["1–50 of 10,000"]
    assert len(page.all("table *")) < 1000
    page.all("#next")[0].click()
    assert page.texts("#cases .id")[0] == "case500_"
    page.all("#text")[0].send_keys("case9999_")
    assert page.texts("#cases .id") == ["case9999_"]
    # This case's details, and most failures' messages, are unpacked when they are needed.
    wait = WebDriverWait(browser, 30, poll_frequency=0.05)
    wait.until(lambda _: page.all("#detail h2"))
    assert "Counted by the emulator" in page.texts("#detail h3")
    page.all("#text")[0].clear()
    page.all("#text")[0].send_keys("worst")
    wait.until(lambda _: page.texts("#shown") == ["1–50 of 1,000"])


def test_a_run_with_no_kernel_test(project, page):
    project.run("--kernel-html=page.html")
    page.open()
    assert page.texts("#shown") == ["0–0 of 0"]
