from dataclasses import replace

import pytest

from onesize import link, session
from onesize.logs.recorder import LogRequest
from onesize.policy import load_policy
from onesize.profile import load_body
from onesize_sim.hil import runs
from onesize_sim.hil.rig import Rig
from onesize_sim.virtual import serving


@pytest.fixture
def in_the_loop():
    """As `runs.emulate`, but with the robot on a thread, which saves starting a process for each run."""

    def run(scenario, size=1.3, seconds=1.0, seed=0, log=None):
        body = load_body("balboa", 1) if scenario.board == "balboa" else load_body("balancer", size)
        plan = session.Plan(body, load_policy(None, body), seconds, log=LogRequest(log), status_line=False)
        rig = Rig(body, scenario, seed)
        with serving(rig) as findings, link.Link(rig.path, handshake_s=60) as host:
            host.silence_s = 60
            outcome = session.balance(host, runs.prepared(plan, scenario))
        return runs.concluded(scenario, replace(outcome, motion=rig.visit.motion()), findings.result())

    return run
