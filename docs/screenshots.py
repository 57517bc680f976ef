"""Saves the manual's pictures into docs/images, from `loopcourt demo`. Run it as `make screenshots`.

It needs `chromium` and `pngquant` on the PATH.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin

from playwright.sync_api import sync_playwright

IMAGES = Path(__file__).parent / "images"
WIDTH = 1280

# By name: the height to keep, the address to open, and then a selector for each link to follow from there.
PICTURES = {
    "today": (800, "/"),
    "run": (900, "/runs/?loop=support&state=succeeded", "a:has-text('support')[href^='/runs/']"),
    "session": (1400, "/runs/?loop=coding", "a:has-text('coding')[href^='/runs/']"),
    "connect": (760, "/connect/?new=1"),
    "approvals": (620, "/approvals/"),
    "approval": (720, "/approvals/", "a:text('Review')"),
    "halts": (620, "/halts/"),
    "loop": (800, "/loops/support/"),
    "budgets": (840, "/budgets/"),
    "eval": (720, "/evals/order-status/"),
    "insights": (900, "/loops/support/insights/"),
    "rulings": (720, "/rulings/"),
    "proposal": (920, "/proposals/", "a:text('Review')"),
    "people": (620, "/people/"),
    "settings": (620, "/settings/"),
    "venues": (760, "/venues/"),
    "leads": (620, "/leads/"),
    "lead": (850, "/leads/earthrise-hotels/"),
    "cards": (720, "/cards/"),
    "sunday-review": (720, "/sunday/"),
    "calibrations": (720, "/calibrations/"),
    "merge": (1000, "/approvals/", "li:has-text('wants to merge') a:text('Review')"),
    "triage": (620, "/triage/"),
    "ledger": (720, "/ledger/"),
    "health": (720, "/health/"),
    "deliveries": (620, "/deliveries/"),
}


def save_pictures(way_in: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(color_scheme="light", reduced_motion="reduce")
        page.goto(way_in)
        page.wait_for_url(urljoin(way_in, "/"))
        for name, (height, address, *links) in PICTURES.items():
            page.set_viewport_size({"width": WIDTH, "height": height})
            for link in [None, *links]:
                target = page.locator(f"main {link}").first.get_attribute("href") if link else address
                if not page.goto(urljoin(way_in, target)).ok:
                    sys.exit(f"The demo has no page at {target}. Mend the entry for {name}.")
            to_palette = ["pngquant", "--nofs", "--force", "--output", IMAGES / f"{name}.png", "128", "-"]
            subprocess.run(to_palette, input=page.screenshot(), check=True)


def main() -> None:
    command = [Path(sys.executable).with_name("loopcourt"), "demo", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            save_pictures(next(line.strip() for line in demo.stdout if re.match(r"http\S+/demo/", line)))
        finally:
            demo.terminate()


if __name__ == "__main__":
    main()
