"""Write a page that shows a graph, or what patches change in it."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ..diagnostics import CheckError, InputError, Source
from ..runtime import process
from . import options, terminal

if TYPE_CHECKING:
    from ..report import Report
    from ..task import Task


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_patches(parser)
    parser.add_argument("-o", "--output", metavar="PAGE", type=Path, help="the HTML file (default: beside the model)")
    parser.add_argument("--tensorboard", metavar="DIR", type=Path, help="write the graph as an event file")
    options.add_feeds(parser)
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    process.warm_up()
    from ..api import read_patches
    from ..formats import events
    from ..formats.writing import write_file
    from ..runtime.client import TensorFlow
    from ..task import Task
    from ..tools.view import graph_page, patch_page

    model: Path = arguments.model.resolve() if arguments.model.name in ("", "..") else arguments.model
    page = arguments.output or (None if arguments.tensorboard else model.with_name(f"{model.name}.html"))
    if page and page.suffix in (".pb", ".pbtxt", ".gpatch"):
        raise InputError(f"{page} is no name for a page", "end it in .html")
    if not options.patches(arguments) and (arguments.feed or arguments.inputmeta):
        raise InputError("without a patch there is no check to feed")
    params = options.params(arguments)
    verdict = None
    sources, patches = read_patches(options.patches(arguments), params)
    with (
        terminal.progress() as progress,
        TensorFlow(arguments.load_op, arguments.timeout) as tf,
        options.model(arguments) as file,
    ):
        task = Task(file, tf, progress)
        graphs = {"": task.job.original}
        if patches:
            task.set_feeds(options.feeds(arguments), arguments.inputmeta)
            task.patch(patches, params)
            verdict = _verdict(task, sources)
            graphs = {"original": task.job.original, "patched": task.job.model.latest}
        progress("drawing")
        files = {page: [patch_page(task, verdict) if verdict else graph_page(task)]} if page else {}
    if arguments.tensorboard:
        files |= {arguments.tensorboard / run / events.NAME: events.events(graph) for run, graph in graphs.items()}
    for path, content in files.items():
        write_file(path, content)
    if isinstance(verdict, CheckError):
        if page:
            verdict.notes.append(f"{page} shows the change")
        raise verdict
    if arguments.json:
        terminal.print_json({"written": list(map(str, files)), "report": verdict and verdict.to_json()})
    else:
        terminal.print_lines([*(verdict.findings() if verdict else ()), *(f"wrote {path}" for path in files)])


def _verdict(task: Task, sources: list[Source]) -> Report | CheckError:
    """A picture helps most when the check fails."""
    try:
        return task.conclude(None, True, sources).report
    except CheckError as error:
        return error
