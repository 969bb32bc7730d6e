"""Where the grammar and the patch library are: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "grammar").is_dir() else _PACKAGE.parent

GRAMMAR = _ROOT / "grammar" / "gpatch.lark"
PATCHES = _ROOT / "patches"
