"""`olcpa` and `lqr` give the same bits on any CPU, and allocate nothing."""

import json
import os
import platform
import re
import subprocess
import sys

import pytest

import olcpa
from olcpa.tools.bench.robustness import with_pole

PROGRAM = """
import hashlib, json, re, sys
import olcpa

samples, digest, code = json.load(sys.stdin), hashlib.sha256(), ""
for name in ("olcpa", "lqr"):
    agent = olcpa.make_agent(name, olcpa.cart_pole(0.38, measures_velocity=False))
    for readings, fallen, applied in samples:
        agent.step(readings, fallen, applied=applied)
    digest.update(agent.state_bytes)
    assert agent.counts()["changes_noticed"] and agent.counts().get("updates_tried", 1)
    if sys.argv[1:]:
        for kernel in (agent.respond_kernel, agent.improve_kernel):
            code += "".join(kernel.inspect_llvm().values())
print(json.dumps([digest.hexdigest(), " fast " in code, re.findall(r"^declare .*?@([\\w.]+)", code, re.M)]))
"""
INEXACT = re.compile(
    r"(llvm\.)?(exp|log|pow|sin|cos|a?tan|fma|fmuladd|floor|ceil|round|rint|fmod)|.*alloc", re.I
)


def a_session_with_a_new_pole_and_a_fall():
    rig = olcpa.SimulatedRig("lab")
    agent, seen, samples = olcpa.make_agent("olcpa", rig.greeting), rig.start_trial(), []
    for tick in range(1500):
        if tick == 500:
            rig.change(with_pole(rig.profile, 2))
            rig.push(0.3)
        if tick == 1000:
            rig.push(8.0)
        samples.append((seen.readings, seen.fallen, seen.applied))
        command = agent.step(seen.readings, seen.fallen)
        seen = rig.start_trial() if seen.fallen else rig.advance(command)
    return samples


def run(samples, *arguments, **environment):
    command = [sys.executable, "-c", PROGRAM, *arguments]
    return json.loads(
        subprocess.check_output(command, input=samples, env=os.environ | environment, text=True)
    )


@pytest.mark.skipif(
    platform.machine() not in ("x86_64", "aarch64", "arm64"), reason="no generic CPU is known"
)
def test_a_generic_cpu_gives_the_same_bits_with_no_libm_and_no_allocator(tmp_path):
    samples = json.dumps(a_session_with_a_new_pole_and_a_fall())
    digest, fast, declared = run(samples, "list", NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path))
    assert digest == run(samples)[0]
    assert not fast and any("sqrt" in name for name in declared)
    assert not [name for name in declared if INEXACT.match(name)]
