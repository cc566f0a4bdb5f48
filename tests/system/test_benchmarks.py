import subprocess
import sys

from benchmarks.gpu import is_as_accurate
from tests.support import ROOT


def test_the_gpu_benchmark_works_on_any_machine():
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu", "--small"], cwd=ROOT, capture_output=True, text=True
    )
    assert "Resumed to the same weights: True" in result.stdout, result.stderr
    assert result.returncode == 0


def test_the_gpu_benchmarks_check_of_accuracy_can_fail():
    assert is_as_accurate(0.74, 0.76) is True
    assert is_as_accurate(0.60, 0.76) is False
    assert is_as_accurate(0.0, 0.05) is None
