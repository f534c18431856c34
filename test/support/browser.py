"""Headless Chromium, and the viewer's page as a user handles it."""

import contextlib
import os
import shutil

from support.processes import wait_until

FLAGS = (
    '--headless',
    '--disable-gpu',
    '--disable-quic',
    '--no-first-run',
    '--disable-background-networking',
    '--disable-component-update',
    '--disable-sync',
    '--disable-dev-shm-usage',
    '--no-proxy-server',
    '--window-size=1280,900',
)
#: Says whether the page is at rest. It first lets the browser lay out, and report changed sizes.
_IS_AT_REST = """
const [done] = arguments;
const has = (selector) => Boolean(document.querySelector(selector));
requestAnimationFrame(() => requestAnimationFrame(() => done(
  document.body.dataset.read === '1'
  && /^(\\d|Findings unknown)/.test(document.getElementById('count').textContent)
  && !has('#logs:not([hidden]) .body:is(:not([data-state]), [data-state=empty])')
  && !has('main[aria-busy]')
)));
"""


def why_no_browser():
    """Return what is missing, or nothing."""
    try:
        import selenium  # noqa: F401
    except ImportError:
        return 'selenium is not installed'
    return '' if all(_programs()) else 'chromium and chromedriver are not both on PATH'


def _programs():
    names = ('chromium', 'chromium-browser', 'google-chrome')
    return next(filter(None, map(shutil.which, names)), None), shutil.which('chromedriver')


@contextlib.contextmanager
def chromium():
    """Yield a driver. With both programs named, Selenium has nothing to download."""
    os.environ.update(SE_OFFLINE='true', SE_AVOID_STATS='true')
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location, driver_path = _programs()
    for flag in (*FLAGS, *(['--no-sandbox'] if os.geteuid() == 0 else [])):
        options.add_argument(flag)
    options.set_capability('goog:loggingPrefs', {'browser': 'SEVERE'})
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as driver:
        yield driver


class Page:
    """Real clicks and keys in, and what is on screen out."""

    def __init__(self, driver):
        self.driver = driver

    def open(self, url, drawn=True):
        self.driver.get('about:blank')  # Else an address that differs after its # loads nothing.
        self.driver.get(url)
        if drawn:
            self.settle()

    def settle(self):
        """Wait until the plots have their last size and content.

        The findings are drawn on them when their search ends, and the logs then open below them.
        """
        self.wait(lambda: self.driver.execute_async_script(_IS_AT_REST))

    def wait(self, condition):
        return wait_until(condition, 30, lambda: f'{self.texts("body")} {self.errors()}')

    def errors(self):
        return [entry['message'] for entry in self.driver.get_log('browser')]

    def find(self, selector):
        return self.driver.find_element('css selector', selector)

    def click(self, selector):
        self.find(selector).click()

    def texts(self, selector):
        """The text of each visible match, read in one step so that a redraw cannot intervene."""
        return self.driver.execute_script(
            'return [...document.querySelectorAll(arguments[0])]'
            '.filter((each) => each.checkVisibility()).map((each) => each.innerText)',
            selector,
        )

    def search(self, text):
        """Plot just the channels that match."""
        box = self.find('#search')
        box.clear()
        box.send_keys(text, '\n')
        self.settle()

    def view(self, panel=0):
        """The start, end and number of points of a plot."""
        shown = self.driver.execute_script(
            'return {...document.querySelectorAll(".panel")[arguments[0]]?.dataset}', panel
        )
        return [float(shown.get(key, 0)) for key in ('start', 'end', 'points')]

    def time(self):
        return float(self.texts('#time')[0].split()[0])

    def values(self):
        """The legends' readings by name."""
        return dict(
            self.driver.execute_script(
                'return [...document.querySelectorAll(".entry")]'
                '.map((each) => [each.children[1].textContent, each.children[2].textContent])'
            )
        )

    def actions(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.driver, duration=0)

    def point(self, share, actions=None):
        """Move the pointer `share` of the way across the first plot."""
        over = self.find('.u-over')
        offset = round((share - 0.5) * over.size['width'])
        return (actions or self.actions()).move_to_element_with_offset(over, offset, 0)

    def scrub_to(self, time):
        """Set the slider to an exact time, which no click can."""
        self.driver.execute_script(
            'const slider = document.getElementById("scrub"); slider.value = arguments[0];'
            'slider.dispatchEvent(new Event("input"))',
            time,
        )

    def drag(self, first, last):
        before = self.view()
        self.point(last, self.point(first).click_and_hold()).release().perform()
        self.wait(lambda: self.view() != before)
        self.settle()

    def painted(self, colour, top=0.0, bottom=1.0):
        """The times at which the first plot has a colour, within a band of its height."""
        import numpy as np

        self.settle()
        start, end, _ = self.view()
        over = self.find('.u-over').rect
        canvas = self.find('.panel canvas').rect
        x = round(over['x'] - canvas['x'])
        y = round(over['y'] - canvas['y'])
        rows = slice(y + int(top * over['height']), y + int(bottom * over['height']))
        pixels = self.pixels()[rows, x : x + int(over['width'])].astype(int)
        found = (np.abs(pixels[..., :3] - colour).max(2) < 24) & (pixels[..., 3] > 60)
        return start + (end - start) * np.flatnonzero(found.any(0)) / over['width']

    def findings(self):
        """The time and kind of each finding, once the search is over."""
        self.wait(lambda: self.texts('#count')[0][0].isdigit())
        return self.texts('.finding .when')

    def click_text(self, selector, text):
        """Click the first match that has this in its text."""
        find = (
            'return [...document.querySelectorAll(arguments[0])]'
            '.find((each) => each.innerText.includes(arguments[1]))'
        )
        self.wait(lambda: self.driver.execute_script(find, selector, text)).click()

    def pause_live(self):
        """Pause, and wait until the server holds the panes for this page."""
        self.driver.execute_script('performance.clearResourceTimings()')
        self.click('#play')
        self.wait_for_request('api/hold')

    def wait_for_request(self, part):
        asked = 'return performance.getEntriesByType("resource").map((each) => each.name)'
        self.wait(lambda: any(part in url for url in self.driver.execute_script(asked)))

    def press(self, keys):
        self.actions().send_keys(keys).perform()

    def pixels(self, selector='.panel canvas'):
        """The canvas as RGBA, shaped (height, width, 4)."""
        import base64
        import io

        import numpy as np
        from PIL import Image

        url = self.driver.execute_script(
            'return document.querySelector(arguments[0]).toDataURL()', selector
        )
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(',')[2]))))
