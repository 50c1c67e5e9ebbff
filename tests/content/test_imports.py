"""Each test runs in a fresh interpreter, since the suite itself has torch loaded."""

import subprocess
import sys
from pathlib import Path

UNTRAINED = """
import strode
from recordings import at_random, lossy

strode.check(lossy(200)[0])
for gaps in ("auto", "drops", "jitter", "poisson", "hawkes", "neural"):
    timing = strode.retime((lossy if gaps == "drops" else at_random)(150)[0], gaps=gaps, effort=0, rate=10)
    strode.resample(timing, 10)
    strode.forecast(timing, 2)
    if gaps in ("drops", "poisson"):
        strode.write_report(timing, sys.argv[1])
strode.Retimer.load("data/format1-pretrained.safetensors")
"""


def packages_after(code, *arguments):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


def test_nothing_untrained_imports_torch(tmp_path):
    assert "torch" not in packages_after(UNTRAINED, tmp_path / "page.html")


def test_the_model_and_the_posterior_import_no_slow_package():
    modules = ["content.model", "content.fitting", "inference.timeline", "inference.law_fitting"]
    loaded = packages_after("\n".join(f"import strode.{module}" for module in modules))
    assert "numpy" in loaded and not loaded & {"torch", "numba", "scipy"}
