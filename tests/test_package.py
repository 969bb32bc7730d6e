import subprocess
import sys
import zipfile

from support import ROOT, op_counts, read, save


def test_the_wheel_works_away_from_the_checkout(net, tmp_path):
    subprocess.run([sys.executable, "-m", "build", "-wnx", "-o", tmp_path, ROOT], check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall("site")
    code = "import patchlang.cli as cli; assert '/site/' in cli.__file__; cli.main()"
    command = [sys.executable, "-c", code, "apply", save(net), ROOT / "docs/example/fix.gpatch", "-o", "out.pb"]
    subprocess.run(command, check=True, env={"PYTHONPATH": str(tmp_path / "site")})
    assert op_counts(read("out.pb"))["Maximum"] == 2
    assert list(tmp_path.glob("site/patchlang/patches/examples/*.gpatch"))
