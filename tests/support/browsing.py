"""Driving and reading the report and the viewer in a browser."""

MARKUP = '<img src=x onerror="window.ran=1"></script><b>bold</b>'
ARRIVES = "F" * 10 + "S"


def cells(page, rows):
    """The text of each cell of the rows that a selector finds."""
    return [
        [" ".join(text.split()) for text in row.locator("th, td").all_inner_texts()] for row in page.locator(rows).all()
    ]


def searched(page, query):
    """The titles that a report lists for a query."""
    page.evaluate("document.getElementById('count').textContent = ''")
    page.fill("#search", query)
    page.wait_for_selector("#count:not(:empty)")
    return page.locator("#episodes th").all_inner_texts()


def ready(page, mode=None):
    """Waits until the viewer shows a flight, after choosing a mode if one is given."""
    if mode:
        page.click(f"[data-mode={mode}]")
    page.wait_for_selector("#flight[aria-busy=false]")
    return page


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def row(page, name):
    return page.locator(f"tr:has(th:text-is('{name}')) td")
