"""The web page, in Chromium."""

from contextlib import ExitStack

import pytest

from harness.browser import Browser
from harness.pooler import WATCHER
from harness.waiting import repeating, wait_for_value, wait_until
from harness.wire import query

DATABASE = "<img src=x onerror=document.title=1>"
APPLICATION = "</td><script>document.title=2</script>"
BACKGROUND = "return getComputedStyle(document.body).backgroundColor"


@pytest.fixture(scope="module")
def shared_browser():
    with ExitStack() as owner:
        yield Browser(owner)


@pytest.fixture
def pooler(start_pooler, web):
    return start_pooler(http_listen=web.listen, databases={"*": {}}, leak_detection_threshold=0.1)


@pytest.fixture
def browser(shared_browser, pooler):
    shared_browser.emulate()
    shared_browser.complaints()
    yield shared_browser
    shared_browser.driver.get("about:blank")


def test_logging_in_and_out(browser, web, pooler):
    pooler.reload(secrets={WATCHER: "pä:ss €"})
    browser.driver.get(web.url)
    browser.submit_login(password="wrong")
    browser.await_texts("#login-problem", ["The login failed. The pooler's log says why."])
    assert not browser.texts("main")

    browser.submit_login(password="pä:ss €")
    browser.await_texts("#state", ["ready"])
    browser.driver.refresh()
    browser.await_texts("#pool-list", ["No client has connected yet."])
    token = "Bearer " + browser.run("return sessionStorage.getItem('token')")
    browser.find("#log-out").click()
    assert browser.texts("#login h2") and not browser.texts("main")
    wait_for_value(lambda: web.request("/panels", authorization=token).status, 401)

    browser.submit_login(password="pä:ss €")
    browser.await_texts("#state", ["ready"])
    pooler.reload(stats_users=None)
    browser.await_texts("#login-problem", ["The session has ended."])


def test_markup_stays_text_in_every_layout(browser, web, pooler):
    holder, waiting = pooler.clients(2, database=DATABASE, application_name=APPLICATION)
    holder.query("BEGIN", "SELECT 'hush', 4711 AS \"<b>bold</b>\"")
    waiting.send(query("SELECT 1"))
    pooler.await_pool(DATABASE, cl_waiting=1)
    browser.log_in(web.url)
    browser.await_texts(".pool .badge.bad", ["1 leaking"])
    assert browser.texts(".pool h3") == [DATABASE]
    for panel in ["#leaks", "#holders"]:
        wait_until(lambda: {DATABASE, APPLICATION, "idle in transaction"} <= {*browser.texts(f"{panel} td")})
    assert any("<b>bold</b>" in text for text in browser.texts("#statements td"))
    assert not any(literal in text for literal in ["hush", "4711"] for text in browser.texts("td code"))
    assert browser.texts("#advice h2") == ["Advice"]
    assert browser.run("return document.querySelectorAll('main :is(img, script, td b)').length") == 0
    assert browser.driver.title == "pgcarpool"

    for width in [1280, 800, 360]:
        browser.emulate(width)
        assert browser.run("return document.documentElement.scrollWidth") <= width
    fetched = browser.run("return performance.getEntriesByType('resource').map((each) => each.name)")
    assert fetched and all(url.startswith(web.url) for url in fetched)
    assert browser.complaints() == []


def test_charts_and_tables_are_live(browser, web, pooler):
    def legend():
        return dict(text.split(" ", 1) for text in browser.texts(".legend li"))

    client, other = pooler.connect(), pooler.connect(database="other")
    other.query("SELECT now()")
    browser.log_in(web.url)
    browser.find("#filter").send_keys(pooler.dbname.upper())
    browser.await_texts(".pool h3", [pooler.dbname])
    assert browser.texts("#pool-count") == ["1 of 2"]
    with repeating(lambda: client.query("SELECT 1")):
        wait_until(lambda: legend()["queries"] not in "0–" and legend()["query"].endswith("s"))
    assert browser.run("return [...document.querySelectorAll('path.line.blue')]"
                       ".some((path) => path.getBBox().width > 0)")

    databases = "#statements td:first-child"
    heading = browser.find("#statements th button")
    heading.click()
    ascending = browser.texts(databases)
    heading.click()
    assert ascending == sorted(ascending) == browser.texts(databases)[::-1] and len({*ascending}) == 2

    wait_for_value(lambda: (legend()["queries"], legend()["active"]), ("0", "0"))
    browser.find("#freeze").click()
    client.begin()
    pooler.reload(max_client_conn=2)
    browser.await_texts("#state", ["max_client_conn is reached"])
    assert legend()["active"] == "0"
    browser.find("#freeze").click()
    wait_for_value(lambda: legend()["active"], "1")
    assert browser.complaints() == []

    pooler.stop()
    browser.await_texts("#state", ["no answer"])


def test_theme_follows_the_system_until_it_is_chosen(browser, web):
    browser.driver.get(web.url)
    light = browser.run(BACKGROUND)
    browser.emulate(scheme="dark")
    browser.await_texts("#theme", ["Light"])
    assert browser.run(BACKGROUND) != light
    browser.find("#theme").click()
    browser.driver.refresh()
    assert browser.run(BACKGROUND) == light
