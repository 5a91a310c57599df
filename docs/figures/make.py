"""Takes the two pictures in the README. It needs the dev extra, and chromium on the PATH.

pytest -n auto tests/claims --ccsgd-report=reports/claims/report.html
python docs/figures/make.py reports/claims/report.html
"""

import io
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

import ccsgd_verify as cv

HERE = Path(__file__).parent
WINDOW = {"width": 1200, "height": 760}
SHARPNESS = 1.5  # device pixels for each of the page's
COLOURS = 96  # a palette this small halves the file, and does not show


def clipped_poisson(theta, z, y):
    """A common guard against overflow, which breaks the correction."""
    return (np.exp(np.clip(z @ theta, -1, 1)) - y)[:, None] * z


def sample(rng, n):
    z = rng.standard_normal((n, 2))
    return z, rng.poisson(np.exp(z @ [0.3, -0.2]))


def save(png: bytes, name: str) -> None:
    Image.open(io.BytesIO(png)).convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE).save(
        HERE / name, optimize=True
    )


def main(claims_page: Path) -> None:
    problem = cv.Problem(clipped_poisson, dim=2, sample=sample, noise=cv.GaussianNoise(sd=[0.8, 0]))
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport=WINDOW, device_scale_factor=SHARPNESS)
        page.goto(claims_page.resolve().as_uri())
        save(page.locator("#across .spread").screenshot(), "across_problems.png")

        users_page = Path(folder, "report.html")
        cv.verify(problem).to_html(users_page)
        page.goto(users_page.as_uri())
        save(page.screenshot(), "report.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
