"""`add node`, `add pbtxt`, `put pbtxt`, `import graph` and `extern op`."""

from __future__ import annotations

from ...diagnostics import InputError, MisfitError, Span, located
from ...edit import literals, signatures
from ...edit.merging import merge, put
from ...edit.placing import Site
from ...formats.files import read_graph
from ...formats.text import TextGraph
from ...graph import dtypes
from ...graph.node import Node
from ...graph.snapshot import Snapshot
from ...syntax import tree
from .. import names
from ..coercions import file_name, text
from ..expressions import evaluate
from ..scope import Scope
from ..selectors import Match, each
from .places import declared, input_of, operand


def add_node(statement: tree.AddNode, scope: Scope) -> None:
    editor = scope.job.editor
    function, is_qualified, name = names.spelled(statement.name, scope).rpartition("::")
    tensor = operand(statement.value, None, scope)
    with located(statement.name.span):
        site = Site.anywhere(tensor, scope.graph, name)
        if is_qualified:
            site = site._replace(graph=names.function_named(function, editor.model))
        tensor = editor.add(tensor, site, name)
    editor.offer(tensor.node)


def add_after(statement: tree.AddAfter, scope: Scope) -> None:
    editor = scope.job.editor
    for match in each(statement.selector, scope, statement):
        old, name = names.output_of(*match.tensor), _free_name(statement.name, match)
        new = operand(statement.value, old, match.scope) if statement.value else old
        new = editor.add(new, Site.at(old, name), name)
        editor.redirect(old, new, outputs=True)
        editor.offer(new.node)


def add_before(statement: tree.AddBefore, scope: Scope) -> None:
    for match in each(statement.selector, scope, statement):
        use, name = input_of(match, statement.slot), _free_name(statement.name, match)
        match.scope.hole = old = use.reader.inputs[use.position]
        scope.job.editor.rewire(use, operand(statement.value, old, match.scope) if statement.value else old, name)


def _free_name(word: tree.Word, match: Match) -> str:
    with located(word.span):
        function, _, name = match.new_name(word).rpartition("::")
        if function and match.node.graph not in names.functions(function, match.node.graph.model):
            raise MisfitError(f"{match.node} is not in {function}")
        if (holder := match.node.graph.names.get(name)) and holder.live:
            hint = f"to name one for each match, write `add node $n/{name} … all $n @ …`" if holder.is_new else None
            raise MisfitError(f"there is already a node named {holder}", hint)
        return name


def put_pbtxt(statement: tree.PutPbtxt, scope: Scope) -> None:
    snapshot = _parsed(statement.text, scope)
    put(scope.job.editor, snapshot)
    scope.job.called -= {function.signature.name for function in snapshot.header.library.function}


def _parsed(expr: tree.Expr, scope: Scope) -> Snapshot:
    written, source = expr.span, text(evaluate(expr, scope), "the pbtxt")
    try:
        return TextGraph.split(source.encode(errors="replace"), "the pbtxt").decode()
    except InputError as error:
        start = written.text.find(source)
        if error.span and start >= 0:  # point into the patch
            start += written.start + error.span.start
            error.span = Span(written.source, start, start + 1)
        raise


def add_pbtxt(statement: tree.AddPbtxt, scope: Scope) -> None:
    editor = scope.job.editor
    added = merge(editor, _parsed(statement.text, scope))
    for node in added:
        _check_attrs(node)
        editor.untyped[node] = set(node.proto.attr)
    editor.settle()
    for node in added:
        signatures.require_attrs(node)


def _check_attrs(node: Node) -> None:
    model = node.graph.model
    try:
        signatures.require_op(model, node.op)
        for key, attr in node.proto.attr.items():
            if spec := signatures.require_attr(model, node.op, key):
                literals.check_attr(attr, spec)
    except MisfitError as error:
        error.message = f"node {node}: {error.message}"
        raise


def import_graph(statement: tree.ImportGraph, scope: Scope) -> None:
    with located(statement.path.span):
        other = read_graph(statement.span.source.folder / file_name(evaluate(statement.path, scope)))
    merge(scope.job.editor, other.snapshot, names.spelled(statement.prefix, scope).rstrip("/") + "/")


def extern_op(statement: tree.ExternOp, scope: Scope) -> None:
    model, op = scope.job.model, names.spelled(statement.name, scope)
    types = [declared(written, scope) for written in statement.outputs]
    if model.definition(op) is None:  # else a library has been loaded for it, which is better
        model.declare(op, [(dtype or dtypes.FLOAT32, shape) for dtype, shape in types])
