import subprocess
import sys

from tests.support import ROOT


def test_the_gpu_benchmark_works_on_any_machine():
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu", "--small"], cwd=ROOT, capture_output=True, text=True
    )
    assert "Resumed to the same weights: True" in result.stdout, result.stderr
    assert result.returncode == 0
