"""The console, in Debian's chromium. FENCEPOST_SCREENSHOTS names a folder for pictures of it."""

import asyncio
import os
import shutil
import subprocess
import urllib.error
import urllib.request
from contextlib import AsyncExitStack, contextmanager
from urllib.parse import urlencode

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import fencepost as fp
from fencepost_testing.harness.processes import PROGRAM
from tests.support import create, until

MARKUP = "<script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "no-proxy-server", "window-size=1100,830"):
        options.add_argument(flag)
    options.add_argument("host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


class Page:
    def __init__(self, browser, address):
        self.browser, self.address = browser, address

    def open(self, **place):
        self.browser.get(f"{self.address}#{urlencode(place)}")

    def texts(self, selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        )
        return self.browser.execute_script(script, selector)

    async def shows(self, text, selector="main"):
        await until(lambda: any(text in each for each in self.texts(selector)))

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def picture(self, name):
        if folder := os.environ.get("FENCEPOST_SCREENSHOTS"):
            self.browser.save_screenshot(f"{folder}/{name}.png")


@contextmanager
def console(browser, config):
    with subprocess.Popen(
        [*PROGRAM, "console", "--config", config], stdout=subprocess.PIPE
    ) as served:
        try:
            yield Page(browser, served.stdout.readline().decode().strip())
            browser.get("about:blank")
        finally:
            served.terminate()
    assert served.returncode == 0


@pytest.fixture
def page(browser, config):
    with console(browser, config) as page:
        yield page


def status_of(address, method="GET", **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(address, headers=headers, method=method)) as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


async def test_a_wrong_token_origin_or_host_gets_nothing(page, client):
    guard = (await client.transition(create("k"))).guard
    breaking = page.address.replace("/?", f"/api/break?key=k&fence={guard.fence}&")
    for address, method in ((page.address, "GET"), (breaking, "POST")):
        assert (
            status_of(address + "x", method)
            == status_of(address.partition("token")[0], method)
            == 403
        )
        assert status_of(address, method, Origin="http://127.0.0.1:1") == 403
        assert status_of(address, method, Host="example.net") == 403
    page.browser.get(page.address + "x")
    assert "Wrong token" in page.texts("body")[0]
    assert await client.lease("k")
    assert status_of(breaking.replace("fence=", "fence=1"), "POST") == 400
    assert status_of(breaking, "POST") == 200 and not await client.lease("k")


async def test_keys_owners_and_payloads_stay_text(page, client):
    await client.transition(create("<script>", MARKUP.encode(), owner=MARKUP))
    await client.enqueue(MARKUP, b"")
    page.open(view="keys")
    await page.shows(MARKUP, ".preview")
    page.browser.find_element(By.LINK_TEXT, "<script>").click()
    await page.shows(MARKUP, "pre")
    await page.shows(f"{MARKUP} (fence", "td")
    assert page.texts("h1") == ["<script>"] and not page.texts("main script, main img")
    page.open(view="queues")
    await page.shows(MARKUP, "td")
    assert page.browser.title == "fencepost" and not page.texts("main script, main img")


async def test_keys_are_live_paged_and_in_folders(page, client):
    await client.transition_many(fp.Step(f"ue/{n:03}", None, fp.Put(b"idle")) for n in range(150))
    page.open(view="keys")
    await page.shows("ue/", ".folder")
    await client.transition(create("zebra"))
    await page.shows("zebra")
    assert page.texts("td a") == ["ue/", "zebra"]
    page.find("#prefix input").send_keys("ue/")
    await page.shows("ue/099")
    page.picture("keys")
    page.browser.find_element(By.LINK_TEXT, "Next page").click()
    await page.shows("ue/149")
    assert page.texts("td a")[0] == "ue/100"


async def test_an_admin_sees_a_key_whole_and_breaks_its_lease_after_being_asked(
    browser, shared, issue
):
    async with fp.connect(issue(tenant="shop")) as client:
        lock = await client.acquire("pods/a", "pod-a", 3, publish=b'{"zone": "east"}')
        await client.transition(fp.Step("ue/7", fp.AcquireUnder(lock.guard)))
        waiting = asyncio.create_task(client.acquire("pods/a", "standby", 30))
        with console(browser, shared.admin_file) as page:
            page.open(view="key", key="pods/a")
            await page.shows("name a tenant", "#problem")
            page.find("#tenant input").send_keys("shop\n")
            await page.shows("standby", "#waiters")
            await page.shows("ue/7", "#children")
            await page.shows("got the lease")
            page.picture("key")
            page.find("#break").click()
            await page.shows("pod-a holds pods/a", "dialog[open]")
            page.find("dialog button").click()
            await page.shows(str(lock.guard.fence), "dd")
            assert (await client.lease("pods/a")).owner == "pod-a"
            page.find("#break").click()
            page.find("dialog .danger").click()
            await (await waiting).release()
            await page.shows("broken by the caller 'admin'")


async def test_the_map_of_shards_moves_and_queues_show_their_lateness(page, client):
    async def legend_is(*counts):
        await until(lambda: sorted(page.texts("#legend b")) == list(map(str, counts)))

    async with AsyncExitStack() as pods:
        page.open(view="shards")
        for name, counts in (("a", [256]), ("b", [128] * 2), ("c", [85, 85, 86]), ("d", [64] * 4)):
            await pods.enter_async_context(client.assign("gateway", f"pod-{name}", 256, 10))
            await legend_is(*counts)
        assert len(page.texts("#map i")) == 256
        page.picture("shards")
    await page.shows("(free)", "#legend")

    await client.enqueue("bills", b"")
    await client.enqueue("bills", b"", after=600)
    page.open(view="queues")
    await until(lambda: page.texts("td")[:4] == ["bills", "1", "1", "0"])
    assert page.texts("td")[4].endswith(" s")


async def test_it_follows_a_leaders_death_and_a_lost_quorum(browser, launch):
    cluster = await launch()
    with console(browser, cluster.client_file) as page:
        page.open()
        await page.shows("healthy", "#health")
        cluster.kill(leader := await cluster.leader())
        await page.shows(f"{leader} does not answer", "#advice")
        await page.shows("degraded", "#health")
        await page.shows("leader", "td")
        page.picture("cluster")
        cluster.kill(await cluster.leader())
        await page.shows("cannot commit", "#advice")
        cluster.start(leader)
        page.open(view="keys")
        async with fp.connect(cluster.client_file, timeout=60) as client:
            await client.put("back", b"")
        await page.shows("back")
