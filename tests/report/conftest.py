import pytest


@pytest.fixture
def page(browser):
    """A page with no network, which must raise no error and miss no file."""
    page, trouble = browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"]), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("requestfailed", lambda request: trouble.append(request.url))
    yield page
    page.close()
    assert trouble == []
