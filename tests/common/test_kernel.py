import os
import subprocess
import sys

CALLER = """
from olcpa.common.kernel import kernel
from example.callee import factor

@kernel
def scaled(x):
    return x * factor()
"""
CALLEE = "from olcpa.common.kernel import kernel\n\n@kernel\ndef factor():\n    return {}\n"


def test_the_cache_is_outside_the_install_and_an_edited_callee_is_never_stale(tmp_path):
    package = tmp_path / "example"
    package.mkdir()
    (package / "caller.py").write_text(CALLER)

    def result_and_cache_hits(cache):
        program = "from example.caller import scaled; print(scaled(10), len(scaled.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        return subprocess.check_output(
            [sys.executable, "-B", "-c", program], env=environment, text=True
        ).split()

    (package / "callee.py").write_text(CALLEE.format(2))
    assert result_and_cache_hits(tmp_path / "cache") == ["20", "0"]
    assert result_and_cache_hits(tmp_path / "cache") == ["20", "1"]
    (package / "callee.py").write_text(CALLEE.format(3))
    assert result_and_cache_hits(tmp_path / "cache") == ["30", "0"]
    # Not even root can make a folder below a file.
    assert result_and_cache_hits(package / "caller.py" / "cache") == ["30", "0"]
    assert sorted(path.name for path in package.iterdir()) == ["callee.py", "caller.py"]
