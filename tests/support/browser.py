"""Headless Chromium, which can reach no host."""

import os
import shutil
from contextlib import contextmanager

from selenium import webdriver

from support.needs import need

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    # It shows only the test's own page, and its sandbox refuses root and some CI kernels.
    "--no-sandbox",
)


@contextmanager
def chromium():
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    driver = need(browser and shutil.which("chromedriver"), "needs Chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    for flag in _FLAGS:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Chromium puts a socket there, whose path must be short.
    service = webdriver.ChromeService(driver, env=os.environ | {"TMPDIR": "/tmp"})
    with webdriver.Chrome(options, service) as opened:
        yield opened


def visit(browser, page, width, scheme):
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 600}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    theme = {"name": "prefers-color-scheme", "value": scheme}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [theme]})
    browser.get(page.as_uri())
