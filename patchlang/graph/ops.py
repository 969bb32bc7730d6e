"""What patchlang knows about ops that their definitions do not say."""

from __future__ import annotations

import re

# Ops of our own, with names that no real one has.
ARGUMENT = "function argument"
RESULT = "graph result"  # reads a function's result or a graph's output, so that edits move it like any reader
MISSING = ""  # stands for a node that is read but not defined

PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderV2"})
INPUTS = PLACEHOLDERS | {"PlaceholderWithDefault"}

IDENTITIES = frozenset({"Identity", "RefIdentity"})
SWITCHES = frozenset({"Switch", "RefSwitch"})
MERGES = frozenset({"Merge", "RefMerge"})
ENTERS = frozenset({"Enter", "RefEnter"})
EXITS = frozenset({"Exit", "RefExit"})
BACK_EDGES = frozenset({"NextIteration", "RefNextIteration"})
CONTROL_FLOW = SWITCHES | MERGES | ENTERS | EXITS | BACK_EDGES | {"LoopCond"}

CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
BRANCHES = frozenset({"If", "StatelessIf", "Case", "StatelessCase"})
LOOPS = frozenset({"While", "StatelessWhile"})

VARIABLES = frozenset({"Variable", "VariableV2", "VarHandleOp"})
TABLES = frozenset(
    name + version
    for name in ("HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable")
    for version in ("", "V2")
)
STATE = VARIABLES | TABLES

MEASURES = frozenset({"Shape", "ShapeN", "Size", "Rank"})
SHAPE_READERS = MEASURES | {"ZerosLike", "OnesLike"}  # they read their input's shape and not its values

COMPARISONS = frozenset({"Less", "LessEqual", "Greater", "GreaterEqual"})
COMMUTATIVE = frozenset(
    {"Add", "AddV2", "Mul", "Maximum", "Minimum", "SquaredDifference", "Equal", "NotEqual"}
    | {"LogicalAnd", "LogicalOr", "BitwiseAnd", "BitwiseOr", "BitwiseXor"}
)

_RANDOM = re.compile(
    r"Random(Uniform|UniformInt|StandardNormal|Gamma|Poisson|PoissonV2|Shuffle|Crop)|Multinomial"
    r"|(Parameterized)?TruncatedNormal|\w+CandidateSampler|SampleDistortedBoundingBox(V2)?"
    r"|Fractional(Max|Avg)Pool"
)
_WRITES_STATE = re.compile(
    r"Assign\w*|(Resource)?(Apply\w+|CountUpTo|StridedSliceAssign|Scatter(Nd)?(Update|Add|Sub|Mul|Div|Max|Min))"
    r"|LookupTable(Insert|Remove|Import)(V2)?|InitializeTable(V2)?|Rng\w+|Stateful(?!Partitioned)\w+"
)
_READS_STATE = re.compile(
    r"ReadVariableOp|VarIsInitializedOp|IsVariableInitialized|VariableShape|ResourceGather(Nd)?"
    r"|LookupTable(Find|Size|Export)(V2)?|GuaranteeConst|Empty|DeepCopy"
)


def is_random(op: str) -> bool:
    """Whether the op draws random numbers, from the `seed` and `seed2` attrs."""
    return _RANDOM.fullmatch(op) is not None


def is_scratch(op: str) -> bool:
    """Whether the op's state lasts for one run, and its data edges put it in order."""
    return op.startswith("TensorArray")


def writes_state(op: str) -> bool:
    """Whether the op changes a variable or a table."""
    return _WRITES_STATE.fullmatch(op) is not None


def only_reads(op: str) -> bool:
    """Whether an op that TensorFlow calls stateful can be left out without anything else noticing."""
    return op in STATE or op in CONTROL_FLOW or is_random(op) or _READS_STATE.fullmatch(op) is not None
