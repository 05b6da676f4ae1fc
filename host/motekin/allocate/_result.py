"""What `allocate` returns."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from motekin.allocate._crowd import Crowd
from motekin.allocate._curve import Curve, coverage_curve
from motekin.allocate._options import Options
from motekin.allocate._problem import Problem
from motekin.allocate._replay import Replay

if TYPE_CHECKING:
    from motekin.report import Headline, Section


@dataclass(frozen=True)
class Participant:
    user: str
    head: str | None  # who hands it the task; None if the server does
    zones: list[str]  # those that it senses and no fixed node covers
    sole_zones: int  # how many of them no other participant senses
    meets_in: list[str]  # the zones that it shares with its head


@dataclass(frozen=True)
class Result:
    """A plan. `covered` and `upper_bound` count zones, leaving out those that fixed nodes cover."""

    options: Options
    participants: list[Participant]
    covered: int
    upper_bound: int
    timed_out: bool  # the clock cut a search short, so another run may differ
    replay: Replay | None
    messages: list[str]
    crowd: Crowd = field(repr=False, compare=False)
    problem: Problem = field(repr=False, compare=False)

    @property
    def coverable(self) -> int:
        """The zones that anyone visits and no fixed node covers."""
        return self.problem.total

    @property
    def verdict(self) -> str:
        """How good the plan is, in a sentence."""
        if self.covered == self.upper_bound:
            return "No plan within the limits covers more."
        share = self.covered * 1000 // self.upper_bound / 10
        return f"No plan covers more than {self.upper_bound:,}, so this one has at least {share:g}% of the optimum."

    @cached_property
    def curve(self) -> Curve:
        """Each method's coverage at budgets up to twice the given one. It is computed on first use."""
        return coverage_curve(self.problem, self.options, self.covered, self.upper_bound)

    def to_json(self) -> dict[str, Any]:
        crowd, grid = self.crowd, self.crowd.grid
        return {
            **self.options.model_dump(include={"method", "budget", "direct"}),
            "covered": self.covered,
            "upper_bound": self.upper_bound,
            "optimal": self.covered == self.upper_bound,
            "coverable": self.coverable,
            "fixed": int(crowd.fixed.sum()),
            "users": len(crowd.users),
            "zones": crowd.zone_count,
            "grid": grid and asdict(grid),
            "participants": [dict(vars(each)) for each in self.participants],
            "replay": self.replay and asdict(self.replay),
            "timed_out": self.timed_out,
            "messages": self.messages,
        }

    def headlines(self) -> "list[Headline]":
        from motekin.allocate import _report  # plotly is slow to import

        return _report.headlines(self)

    def sections(self) -> "list[Section]":
        """The report's text, tables and plotly figures, for a page of your own."""
        from motekin.allocate import _report

        return _report.sections(self)

    def write_report(self, path: str | Path) -> None:
        from motekin.allocate import _report

        _report.write(self, path)
