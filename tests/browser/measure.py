"""Prints how fast the views answer in a real browser: `python -m tests.browser.measure [pixel ratio]`."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median, quantiles

from playwright.sync_api import sync_playwright

from tests.browser.lab import Lab, Shown, serve

REDRAWN = (
    'FragmentOrder(shape="32x32", enlarged=True)',
    "FragmentOrder()",
    'FragmentOrder(shape="512x512", tiles=(32, 32))',
    "WindowClipping()",
    'WindowClipping(source="photograph")',
)
LAUNCHED = ("TileGrid", "FragmentOrder", "WindowClipping", "LineOwnership", "QuantBlocks")

# From an event to the animation frame after an element that matches `selector` changes or appears.
_STOPWATCH = """async (target, [type, options, selector]) => {
    const view = target.closest(".wb-view");
    const changed = new Promise((resolve) => {
        const observer = new MutationObserver((records) => {
            const nodes = records.flatMap((record) => [record.target, ...record.addedNodes]);
            if (nodes.some((node) => node.matches?.(selector))) resolve(observer.disconnect());
        });
        observer.observe(view, { subtree: true, childList: true, attributeFilter: ["data-serial"] });
    });
    const start = performance.now();
    const Kind = type === "keydown" ? KeyboardEvent : MouseEvent;
    target.dispatchEvent(new Kind(type, { bubbles: true, ...options }));
    await changed;
    await new Promise(requestAnimationFrame);
    return performance.now() - start;
}"""

_HOVER = """(canvas) => Array.from({ length: 30 }, (_, index) => {
    const box = canvas.querySelector("canvas").getBoundingClientRect();
    const [x, y] = canvas.regions[0].corner, along = 60 + (index % 2) * 70;
    const start = performance.now();
    const move = new PointerEvent("pointermove", { clientX: box.x + x + along, clientY: box.y + y + along });
    canvas.querySelector(".wb-stage").dispatchEvent(move);
    canvas.querySelector(".wb-overlay").getContext("2d").getImageData(0, 0, 1, 1);  // Waits for the drawing.
    return performance.now() - start;
})"""


def slider_to_pixels(shown: Shown) -> list[float]:
    handle = shown.root.locator(".noUi-handle:visible").last
    times = []
    for key in ("ArrowRight", "ArrowLeft") * 16:
        times.append(handle.evaluate(_STOPWATCH, ["keydown", {"key": key}, ".wb-canvas"]))
        shown.page.wait_for_timeout(60)
    return times[2:]


def launch_to_pixels(shown: Shown) -> float:
    button = shown.root.get_by_role("button", name="Launch")
    time = button.evaluate(_STOPWATCH, ["click", {}, ".wb-outputs"])
    shown.wait_until_idle()
    return time


def spread(times: list[float]) -> str:
    low, _, high = quantiles(times)
    return f"{median(times):.0f} ms ({low:.0f} to {high:.0f})"


def main(ratio: float = 1) -> None:
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        os.environ["WORKBENCH_CACHE"] = f"{home}/cache"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with serve(Path(home)) as server:

            def new_lab() -> Lab:
                page = browser.new_page(viewport={"width": 1280, "height": 1000}, device_scale_factor=ratio)
                return Lab(page, server)

            lab = new_lab()
            for view in REDRAWN:
                shown = lab.show(f"wb.views.{view}")
                slider, hover = slider_to_pixels(shown), shown.canvas.evaluate(_HOVER)
                print(f"{view}: slider {spread(slider)}, hover {spread(hover)}", flush=True)
            for view in LAUNCHED:
                lab.page.close()
                lab = new_lab()
                shown = lab.show(f"wb.views.{view}()")
                cold, *warm = (launch_to_pixels(shown) for _ in range(6))
                print(f"{view}: Launch cold {cold:.0f} ms, warm {spread(warm)}", flush=True)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
