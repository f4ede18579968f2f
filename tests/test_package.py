"""Installing Forebear as a user would, and running the demo away from the checkout."""

import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest

ROOT = Path(__file__).parents[1]
SHORTER = ["search.trials=2", "parent_training.max_steps=100", "child_training.max_steps=60"]


@pytest.fixture
def folder():
    """Not pytest's own, which no other user may enter."""
    with tempfile.TemporaryDirectory(prefix="forebear package ") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.mark.package
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_and_the_presets_run_from_a_new_environment(origin, folder):
    # Under root, the tests' own Python may lie in a folder that no other user can read.
    python = os.environ.get("PACKAGE_TEST_PYTHON", sys.executable)
    subprocess.run([python, "-m", "venv", folder / "venv"], check=True)
    pip, address = (
        [folder / "venv/bin/python", "-m", "pip", "--quiet"],
        f"git+file://localhost{quote(str(ROOT))}",
    )
    if origin == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, address], check=True)
        address = next(folder.glob("*.whl")).as_uri()
    constraints = ["--constraint", ROOT / "constraints.txt"]
    subprocess.run([*pip, "install", *constraints, f"forebear[demo] @ {address}"], check=True)

    work = folder / "my work"
    work.mkdir()
    (work / "model.py").write_text("raise SystemExit('the wrong module')")
    user = (
        {"user": "nobody", "group": pwd.getpwnam("nobody").pw_gid, "extra_groups": []}
        if os.geteuid() == 0
        else {}
    )
    if user:
        shutil.chown(work, "nobody")

    def forebear(*arguments, text=""):
        command, environment = (
            [folder / "venv/bin/forebear", *arguments],
            {"HOME": str(work), "PATH": os.defpath},
        )
        return subprocess.check_output(command, input=text, text=True, cwd=work, env=environment, **user)

    forebear("demo", "--out", "demo", *(word for setting in SHORTER for word in ("--set", setting)))
    result = json.loads((work / "demo/result.json").read_text())
    assert ([trial["state"] for trial in result["trials"]], result["notes"]) == (["complete"] * 2, [])
    (work / "demo").rename(work / "moved")
    assert forebear("translate", "moved/best", text="Gardar\n").strip()
    assert forebear("report", "moved").strip() == "moved/report.html"
    assert "step 2" in forebear("check", "moved/demo-data/study.yaml", "--set", "recipe=tsft_paper")
