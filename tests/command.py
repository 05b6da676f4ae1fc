"""Runs `motekin` as a user does."""

import json
import subprocess
import sys


def motekin(*args, status=0):
    done = subprocess.run([sys.executable, "-m", "motekin", *map(str, args)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def motekin_json(*args):
    return json.loads(motekin(*args, "--json").stdout)
