"""`inputs` and `outputs`."""

from __future__ import annotations

from functools import partial

from ...diagnostics import MisfitError, located
from ...edit import drafts
from ...edit.editor import Editor
from ...edit.placing import Site, check_name, place
from ...graph import endpoints, liveness, ops, shapes, walk
from ...graph.dtypes import DType
from ...graph.frames import Contexts
from ...graph.node import Node, Tensor
from ...graph.schema import AttrValue
from ...graph.shapes import Shape
from ...passes.prune import prune
from ...syntax import tree
from ...wording import listing
from .. import expressions, names
from ..job import Job
from ..scope import Scope
from .places import declared, operand


def inputs(statement: tree.Inputs, scope: Scope) -> None:
    job, main = scope.job, scope.job.model.main
    plans: dict[Tensor, tuple[tree.Input, DType, Shape]] = {}
    for item in statement.items:  # all before any edit, which would hide what there is to infer
        with located(item.span):
            dtype, shape = declared(item.type, scope)
            found = expressions.tensors(item.tensor, scope)
            for old in map(_in_main, found):
                if old in plans:
                    raise MisfitError(f"{old} is listed twice")
                if not (own := dtype or old.dtype):
                    raise MisfitError(f"the type of {old} is not known", f"give it: inputs {old}: float32[…]")
                is_inferred = shape is None and old.node.op not in ops.PLACEHOLDERS
                plans[old] = item, own, job.shapes.shape(old) if is_inferred else shape
    listed = {}
    for old in sorted(plans, key=lambda tensor: -tensor.port):  # so that output 0 can take the node's name
        item, dtype, shape = plans[old]
        with located(item.span):
            node = _make_input(job.editor, old, dtype, shape)
            listed[node] = check_name(names.spelled(item.name, scope)) if item.name else node.name
    try:
        job.editor.settle()
    except MisfitError as error:
        error.notes.append("to convert an input, first `add node N = Cast(_, DstT=…) after` it")
        raise
    job.unlisted = _drop_unneeded(job, [node for node in endpoints.inputs(main) if node not in listed])
    job.editor.settle()  # which may free a name
    main.rename(listed)
    job.deferred["inputs"] = statement.span, partial(_refuse_needed, job, job.unlisted)


def _make_input(editor: Editor, old: Tensor, dtype: DType, shape: Shape) -> Node:
    node, graph = place(old, Site.at(old)).node, old.node.graph
    shape_attr = AttrValue(shape=shapes.to_proto(shape))
    if node.op in ops.PLACEHOLDERS:
        if dtype is not old.dtype:
            graph.set_attr(node, "dtype", AttrValue(type=dtype.enum))
            editor.untyped.update(dict.fromkeys(node.readers(), ()))
        if shape is not None:
            graph.set_attr(node, "shape", shape_attr)
        return node
    new = drafts.build(graph, "Placeholder", [], {"dtype": dtype} | ({} if shape is None else {"shape": shape_attr}))
    if old.port == 0 and not any(tensor.uses for tensor in node.outputs[1:]):
        editor.replace(node, {0: new}, controls=())
        return new.node
    new = editor.add(new, Site.at(old), graph.fresh_name(f"{node.name}_{old.port}"))
    editor.redirect(old, new, outputs=True)
    return new.node


def _drop_unneeded(job: Job, unlisted: list[Node]) -> list[Node]:
    """Remove the inputs that no output needs, with all that reads them. Gives the others."""
    main = job.model.main
    unlisted = [node for node in unlisted if node.live and node.op in ops.INPUTS]
    needed = liveness.needed(main.results) if unlisted else {}
    main.remove(walk.reach([node for node in unlisted if node not in needed], Node.readers))
    return [node for node in unlisted if node in needed]


def _refuse_needed(job: Job, unlisted: list[Node]) -> None:
    lacking = [node for node in _drop_unneeded(job, unlisted) if not node.inputs or job.values.obstacle(node.inputs[0])]
    if lacking:
        raise MisfitError(
            f"the outputs still need {listing(lacking)}, which this list lacks",
            f"list it, or give it a value: replace {lacking[0]} with …",
        )


def outputs(statement: tree.Outputs, scope: Scope) -> None:
    editor, main = scope.job.editor, scope.job.model.main
    by_tensor = {result.inputs[0]: result for result in main.results}
    chosen: dict[Tensor, Node | None] = {}
    labels: dict[Node, tuple[str, tree.Word]] = {}
    for item in statement.items:
        with located(item.span):
            if item.key is None:
                for tensor in map(_in_main, expressions.tensors(item.value, scope)):
                    chosen[place(tensor, Site.at(tensor))] = by_tensor.get(tensor)
                continue
            name, old = check_name(names.spelled(item.key, scope)), operand(item.value, None, scope)
            site = Site.anywhere(old, main, name)
            is_named = old.node.name == name and old.node.live and old.port == 0
            # The name may be one that pruning is about to free.
            new = _in_main(old if is_named else editor.add(old, site, main.fresh_name(name)))
            if not old.node.is_draft and new.node is not old.node:
                main.model.note_move(old.ref, new)  # the same tensor under another name
            holder = main.names.get(name)
            chosen[new] = by_tensor.pop(Tensor(holder), None) if holder else None
            chosen[new] = chosen[new] or by_tensor.pop(old, None)
            labels[new.node] = name, item.key
    editor.set_outputs(list(chosen.items()))
    prune(editor, scope.job.values)
    for node, (name, word) in labels.items():
        with located(word.span):
            main.rename({node: name})


def _in_main(tensor: Tensor) -> Tensor:
    if tensor.node.is_draft:
        raise MisfitError("a new node needs a name", "write NAME = …")
    if tensor.node.graph.name:
        raise MisfitError(f"{tensor} is inside a function", "only tensors of the main graph can be inputs or outputs")
    if Contexts.on(tensor.node.graph.model).at(tensor):
        raise MisfitError(f"{tensor} is inside a branch or loop, so it does not have one value in every run")
    return names.output_of(*tensor)
