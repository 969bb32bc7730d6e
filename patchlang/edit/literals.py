"""Plain values as constants and attrs."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..diagnostics import MisfitError
from ..graph import arrays, attrs, dtypes, shapes
from ..graph.arrays import Array
from ..graph.dtypes import DType
from ..graph.node import Tensor
from ..graph.schema import AttrValue, OpDef
from ..wording import a, listing, printable, shortened

_INT32 = np.iinfo(np.int32)
_FORMS = {
    "string": 'text such as "SAME"',
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "type": "a dtype such as float32",
    "shape": "a shape such as [1, -1, 3]",
    "func": "a function's name in quotes",
}


def show(value: Any, whole: bool = False) -> str:
    """A value as a patch would write it. A long list is cut short, unless it is wanted `whole`."""
    if isinstance(value, np.ndarray):
        return show(value.tolist()) if value.size <= 8 and value.dtype.kind != "f" else _show_array(value)
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, str | bytes):
        return f'"{printable(value if isinstance(value, str) else value.decode(errors="replace"))}"'
    if isinstance(value, list):
        shown = value if whole else value[:12]
        return "[" + ", ".join(show(item, whole) for item in shown) + (", ...]" if len(shown) < len(value) else "]")
    return f'pbtxt("{shortened(str(value))}")' if isinstance(value, AttrValue) else str(value)


def _show_array(value: Array) -> str:
    if value.size > 8:
        return f"{a(arrays.type_text(value))} array"
    return show([np.asarray(item) for item in value]) if value.ndim else str(value[()])


def to_array(value: Any, dtype: DType | None = None) -> Array:
    """Without a `dtype`, an array keeps its own and plain numbers get TensorFlow's usual ones."""
    is_plain = not isinstance(value, np.ndarray | np.generic)
    try:
        array = np.asanyarray(value) if not isinstance(value, Tensor) else np.array(None)
    except (ValueError, OverflowError):
        raise MisfitError(f"{show(value)} is not a tensor's value: its rows differ in length") from None
    if array.dtype.kind in "SU":
        array = np.array(value, object)
    if array.dtype == object:
        if not all(isinstance(item, str | bytes) for item in array.flat):
            raise MisfitError(f"expected numbers, booleans or text, but found {show(value)}")
        array = arrays.strings(array.flat, array.shape)
    if dtype is None and is_plain and array.dtype.kind in "if":
        is_small = array.dtype.kind == "i" and _INT32.min <= array.min() and array.max() <= _INT32.max
        dtype = dtypes.FLOAT32 if array.dtype.kind == "f" else dtypes.INT32 if is_small else None
    return arrays.converted(array, dtype) if dtype else array


def to_attr(value: Any, key: str, spec: OpDef.AttrDef | None) -> AttrValue:
    """Without a `spec`, as for an op that TensorFlow lacks, the value decides the attr's type."""
    if isinstance(value, AttrValue):
        attr = value
    else:
        is_array = isinstance(value, np.ndarray | np.generic)
        if is_array and ("tensor" not in spec.type if spec else value.ndim < 2):
            value = value.tolist()
        kind = spec.type if spec else _guess(value)
        if not kind.startswith("list("):
            attr = AttrValue(**{attrs.FIELDS[kind]: _field(value, kind, key)})
        elif isinstance(value, list):
            items = [_field(item, kind[5:-1], f"each of {key}") for item in value]
            attr = AttrValue(list=AttrValue.ListValue(**{attrs.FIELDS[kind[5:-1]]: items}))
        else:
            raise MisfitError(f"{key} must be a list, but is {show(value)}")
    if spec:
        check_attr(attr, spec)
    return attr


def check_attr(attr: AttrValue, spec: OpDef.AttrDef) -> None:
    field = attrs.FIELDS[spec.type.removeprefix("list(").removesuffix(")")]
    is_list, held = spec.type.startswith("list("), attr.WhichOneof("value")
    if held == "placeholder":
        return
    fits = (
        held in ("list", None) and all(f.name == field for f, _ in attr.list.ListFields()) if is_list else held == field
    )
    if not fits:
        raise MisfitError(f"{spec.name} must be {a(spec.type)}, but is {show(attrs.decode(attr))}")
    items = getattr(attr.list, field) if is_list else [getattr(attr, field)]
    allowed = getattr(spec.allowed_values.list, field)
    if allowed and any(item not in allowed for item in items):
        choices = listing([show(choice) for choice in attrs.decode(spec.allowed_values)], "or", most=8)
        raise MisfitError(f"{spec.name} cannot be {show(attrs.decode(attr))}", f"it may be {choices}")
    if spec.has_minimum and (len(items) if is_list else attr.i) < spec.minimum:
        demand = f"have at least {spec.minimum} items" if is_list else f"be at least {spec.minimum}"
        raise MisfitError(f"{spec.name} must {demand}")


def _guess(value: Any) -> str:
    if isinstance(value, list):
        kinds = {"shape" if isinstance(item, list) else _guess(item) for item in value}
        return f"list({'float' if 'float' in kinds else min(kinds, default='int')})"
    forms: list[tuple[Any, str]] = [(bool, "bool"), (int | np.integer, "int"), (float | np.floating, "float")]
    forms += [(str | bytes, "string"), (DType, "type")]
    return next((kind for form, kind in forms if isinstance(value, form)), "tensor")


def _field(value: Any, kind: str, key: str) -> Any:
    if kind == "tensor":
        array = to_array(value)
        return arrays.to_proto(array, arrays.dtype_of(array))
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    match kind, value:
        case "bool", bool():
            return value
        case _, bool():
            pass
        case "int", int() if abs(value) < 2**63:
            return value
        case "float", int() | float():
            return float(to_array(value, dtypes.FLOAT32))
        case "string", str() | bytes():
            return value.encode(errors="surrogateescape") if isinstance(value, str) else value
        case "type", DType():
            return value.enum
        case "type", str() if value in dtypes.BY_NAME:
            return dtypes.BY_NAME[value].enum
        case "func", str():
            return {"name": value}
        case "shape", list():
            return shapes.to_proto(to_shape(value))
    raise MisfitError(f"{key} must be {_FORMS[kind]}, but is {show(value)}")


def to_shape(value: Any) -> tuple[int, ...]:
    dims = to_array(value, dtypes.INT64)
    if dims.ndim != 1 or (dims < -1).any():
        raise MisfitError(f"{show(value)} is not a shape", "a shape is a list of sizes, with -1 for an unknown one")
    return tuple(dims.tolist())
