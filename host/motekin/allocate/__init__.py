"""Crowd-sensing task allocation: the few moving users who together sense the most ground."""

from motekin.allocate._options import Options
from motekin.allocate._replay import Replay
from motekin.allocate._result import Participant, Result
from motekin.allocate._run import allocate, allocate_upload

__all__ = ["Options", "Participant", "Replay", "Result", "allocate", "allocate_upload"]
