import shutil
from pathlib import Path

import pytest
import tensorflow as tf
from playwright.sync_api import expect, sync_playwright
from support import ROOT, exported, nodes, save, v1
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

HOSTILE = [
    "</script><script>document.title='run'</script>",
    '"><img src=//x onerror=alert(1)>',
    "<!--<script>",
    "$data\u2028",
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def view(cli, browser):
    """Opens the page that a command writes. It may ask for nothing, and must raise no error."""
    page, events = browser.new_page(offline=True), []
    page.on("request", lambda request: request.is_navigation_request() or events.append(request.url))
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(str(event)))

    def opened(*arguments, code=0):
        assert cli("view", *arguments, "-o", "page.html")[0] == code
        page.goto(Path("page.html").absolute().as_uri())
        return page

    yield opened
    assert not events


def test_a_patch(net, view):
    page = view(save(net), ROOT / "docs/example/fix.gpatch")
    assert [page.locator(f".box.{status}").count() for status in ("added", "removed", "changed")] == [6, 9, 2]
    expect(page.locator(".verdict")).to_contain_text("The outputs are unchanged")
    expect(page.locator(".box", has_text="conv3/Relu6")).to_have_count(0)
    page.locator("#patch .step", has_text="replace all LeakyRelu").click()
    expect(page.locator(".box.lit")).to_have_count(8)
    page.locator(".box.changed", has_text="image").click()
    expect(page.locator("#details")).to_contain_text("shape [-1, 32, 32, 3]")
    expect(page.locator("#patch .lit")).to_contain_text("inputs image")
    page.locator(".fold", has_text="Relu6").click()
    expect(page.locator(".box", has_text="conv3/")).not_to_have_count(0)


def test_scopes_search_and_details(net, view):
    page = view(save(net))
    page.locator(".fold", has_text="conv2/").click()
    page.locator(".box:not(.outside, .fold)", has_text="Conv2D").click()
    for fact in ("float32[-1, 8, 8, 8]", "strides [1, 2, 2, 1]", "conv2/BiasAdd"):
        expect(page.locator("#details")).to_contain_text(fact)
    page.fill("#search", "dense matmul")
    page.press("#search", "Enter")
    expect(page.locator("#trail")).to_contain_text("dense/")
    expect(page.locator(".box.lit")).to_contain_text("MatMul")
    page.go_back()
    expect(page.locator("#trail")).to_contain_text("conv2/")


def test_a_failed_check_in_a_function_is_shown(view):
    exported("saved")
    page = view("saved", "-e", "replace LeakyRelu($x, alpha=_) with Tanh($x); expect unchanged", code=3)
    expect(page.locator(".verdict.failed")).to_contain_text("has changed")
    page.locator(".box.added", has_text="Tanh").click()
    expect(page.locator("#details .step")).to_contain_text("replace LeakyRelu")


def test_hostile_text_stays_text(view):
    graph = v1.GraphDef()
    for text in HOSTILE:
        graph.node.add(name=text, op=text, device=text, input=["gone"]).attr[text].s = text.encode()
    page = view(save(graph, "<b>.pb"))
    for text in HOSTILE[:3]:
        page.fill("#search", text)
        page.locator("#details a").first.click()
        expect(page.locator("#details h2")).to_have_text(text)
        expect(page.locator("#details")).to_contain_text(f'{text} "{text}"')
    assert page.title() == "<b>.pb" and page.locator("img, b").count() == 0 and page.locator("script").count() == 2
    page = view("<b>.pb", "-e", f'note "{HOSTILE[0]}"', code=3)
    expect(page.locator("#patch .step")).to_contain_text(HOSTILE[0])


def test_a_large_flat_graph_is_folded_and_all_of_it_can_be_reached(view):
    graph = v1.GraphDef(node=[{"name": "n0", "op": "Placeholder", "attr": {"dtype": v1.AttrValue(type=1)}}])
    for index in range(1, 3000):
        graph.node.add(name=f"n{index}", op="AddV2", input=[f"n{index - 1}", "n0"]).attr["T"].type = 1
    page = view(save(graph))
    assert page.locator(".box").count() <= 100
    page.fill("#search", "n2718")
    page.press("#search", "Enter")
    expect(page.locator(".box.lit")).to_contain_text("n2718")


def test_tensorboard_reads_the_event_files(net, cli):
    assert cli("view", save(net), "-e", "set op = Relu on Relu6()", "--tensorboard", "logs")[0] == 0
    graphs = [EventAccumulator(f"logs/{run}").Reload().Graph() for run in ("original", "patched")]
    assert [nodes(graph)["conv3/Relu6"].op for graph in graphs] == ["Relu6", "Relu"]
    assert len(list(tf.data.TFRecordDataset(list(map(str, Path("logs/patched").iterdir()))))) == 2
    assert not list(Path().glob("*.html"))


@pytest.mark.parametrize("command", ["view -o", "diff model.pb -o", "run -o", "check --target tflite --fix"])
def test_no_command_writes_over_its_model(net, cli, command):
    name, *options = command.split()
    code, _, err = cli(name, save(net), *options, "./model.pb")
    assert code == 2 and ("no name for a page" if name == "view" else "would be lost") in err
