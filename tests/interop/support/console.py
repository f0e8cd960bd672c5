"""Chromium, and the console in it."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

from support.installation import Installation
from support.process import PATIENCE

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
LOOPBACK_ONLY = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"]

expect.set_options(timeout=PATIENCE * 1000)


class Consoles:
    """Browsers that share nothing, and what they complained of: a script's error, or a breach of the CSP."""

    def __init__(self, browser: Browser, sint: Installation, stack: ExitStack) -> None:
        self.browser, self.sint, self.stack = browser, sint, stack
        self.complaints: list[str] = []
        self.commands: list[subprocess.Popen[str]] = []

    def link(self, approver: str) -> str:
        process = self.stack.enter_context(self.sint.command("console", "--as", approver, "--no-open").start())
        self.commands.append(process)
        assert process.stdout
        return str(process.stdout.readline().strip())

    def visit(self, url: str) -> Page:
        page = self.stack.enter_context(self.browser.new_context()).new_page()
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.expose_function("complain", lambda directive: self.complaints.append(directive))
        page.add_init_script("addEventListener('securitypolicyviolation', (e) => complain(e.violatedDirective))")
        page.goto(url)
        return page

    def paired(self, approver: str) -> Page:
        page = self.visit(self.link(approver))
        expect(page.locator(".who.live")).to_have_text(approver)
        return page


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET + LOOPBACK_ONLY)
        with closing(browser):
            yield browser


def card(page: Page, text: str) -> Locator:
    """The card, once it shows this text and takes votes."""
    found = page.locator(".card:not(.arming)", has_text=text)
    expect(found).to_be_visible()
    return found
