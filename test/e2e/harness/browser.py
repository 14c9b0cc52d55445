"""Headless Chromium on the web page."""

import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from .endpoint import password_of
from .pooler import WATCHER
from .system import IS_ROOT
from .waiting import wait_for_value, wait_until

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", *(["--no-sandbox"] if IS_ROOT else [])]


class Browser:
    """It quits when the ExitStack `owner` closes. Elements are named by CSS selectors."""

    def __init__(self, owner):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        owner.callback(self.driver.quit)
        self.run = self.driver.execute_script

    def emulate(self, width=1280, height=900, scheme="light"):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """Of the elements that are shown."""
        return self.run("return [...document.querySelectorAll(arguments[0])]"
                        ".filter((each) => each.checkVisibility()).map((each) => each.textContent)", selector)

    def await_texts(self, selector, expected):
        wait_for_value(lambda: self.texts(selector), expected)

    def submit_login(self, user=WATCHER, password=None):
        for name, text in {"user": user, "password": (password or password_of(user)) + "\n"}.items():
            self.find(f"[name={name}]").clear()
            self.find(f"[name={name}]").send_keys(text)

    def log_in(self, url):
        self.driver.get(url)
        self.submit_login()
        wait_until(lambda: self.texts(".tile"), "the page's figures")

    def complaints(self):
        """What the browser has logged since the last call, such as exceptions and breaches of the policy."""
        return [entry["message"] for entry in self.driver.get_log("browser")]
