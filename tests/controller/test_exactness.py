"""The printed learners and the rig give the same bits on any CPU, and allocate nothing."""

import json
import os
import platform
import subprocess
import sys

import pytest

PROGRAM = """
import hashlib, json, re
import olcpa
from olcpa.controller import printed
from olcpa.plant import cartpole

digest = hashlib.sha256()
for name in ("olcpa2", "olcpa1", "hdposd"):
    rig = olcpa.SimulatedRig("noisy", seed=3)
    agent, sample = olcpa.make_agent(name, rig.greeting, seed=3), rig.start_trial()
    for _ in range(3000):
        fallen = bool(sample.status & 2)
        command = agent.step(sample.readings, fallen)
        sample = rig.start_trial() if fallen else rig.advance(tuple(command))
    digest.update(agent.state_bytes)
"""
LISTING = """
kernels = printed.respond, cartpole.advance
code = "".join(text for kernel in kernels for text in kernel.inspect_llvm().values())
print(json.dumps({"declared": re.findall(r"^declare .*?@([\\w.]+)", code, re.M), "fast": " fast " in code}))
"""


def run(program, **environment):
    program += "\nprint(digest.hexdigest())"
    return subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | environment, text=True
    ).splitlines()


@pytest.mark.skipif(
    platform.machine() not in ("x86_64", "aarch64", "arm64"), reason="no generic CPU is known"
)
def test_a_generic_cpu_gives_the_same_bits_with_no_libm_and_no_allocator(tmp_path):
    listing, generic = run(PROGRAM + LISTING, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path))
    assert run(PROGRAM) == [generic]
    code = json.loads(listing)
    assert not code["fast"]
    assert any(name.startswith("llvm.fabs") for name in code["declared"])
    inexact = ("exp", "log", "pow", "sin", "cos", "tan", "fm", "floor", "ceil", "round", "rint")
    called = {name.removeprefix("llvm.").split(".")[0] for name in code["declared"]}
    assert {name for name in called if name.startswith(inexact) or "alloc" in name.lower()} == set()
