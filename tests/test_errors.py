"""Whole messages. In errors/*.txt, each case is a patch for the docs' model, then `---` and what it prints.

Run with UPDATE_SNAPSHOTS=1 to rewrite the messages, and read the diff.
"""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from support import save

FILES = sorted(Path(__file__).with_name("errors").glob("*.txt"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_messages(file, net, cli):
    save(net)
    np.savez("arrays.npz", a=np.zeros(2), b=np.ones(3))
    Path("common.gpatch").write_text("param $size\nbypass nothing\n")
    Path("loop.gpatch").write_text('use "./loop.gpatch"\n')
    found = []
    for title, patch in re.findall(r"^=== (.*?)\n(.*?)^---", file.read_text(), re.MULTILINE | re.DOTALL):
        Path("fix.gpatch").write_text(patch)
        code, out, err = cli("apply", "model.pb", "fix.gpatch")
        assert code and not out, title
        found.append(f"=== {title}\n{patch}--- exit {code}\n{err}")
    if os.environ.get("UPDATE_SNAPSHOTS"):
        file.write_text("\n".join(found))
    assert "\n".join(found) == file.read_text()
