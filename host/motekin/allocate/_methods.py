"""Every way to make a plan, behind one call."""

from typing import NamedTuple

from motekin.allocate._options import Method
from motekin.allocate._paper import epidemic_plan, paper_plan
from motekin.allocate._problem import Effort, Limits, Plan, Problem
from motekin.allocate._program import Program
from motekin.allocate._search import Search
from motekin.allocate._team import Team, greedy_team

# HiGHS can be stopped only by the clock or after so many nodes, so it gets only programs whose first node is quick.
_WORK_PER_ENTRY_AND_USER = 0.35
_WORK_PER_NODE = 30_000


class Solution(NamedTuple):
    plan: Plan
    upper_bound: int
    timed_out: bool


def solve(
    problem: Problem, limits: Limits, method: Method, k: int, seconds: float, seed: int, share: float = 1
) -> Solution:
    """`share` scales down the work done, but not the time allowed for it."""
    if method == "best":
        return _best(problem, limits, Effort(seconds, share), seed)
    plan, effort = baseline(problem, limits, method, k, seed), Effort(seconds, share)
    bound = Program(problem, limits).bound(greedy_team(problem, limits).covered, effort.work / 4, effort)
    return Solution(plan, bound, effort.timed_out)


def baseline(problem: Problem, limits: Limits, method: Method, k: int, seed: int) -> Plan:
    if method == "paper":
        return paper_plan(problem, limits, k)
    if method == "epidemic":
        return epidemic_plan(problem, limits, seed)
    return greedy_team(problem, Limits(limits.direct, limits.direct) if method == "central" else limits).plan()


def _best(problem: Problem, limits: Limits, effort: Effort, seed: int) -> Solution:
    """Greedy, then local search, then the bound; and only if a gap remains, the integer program or more search."""
    search, program = Search(greedy_team(problem, limits), seed, effort), Program(problem, limits)
    steps = 300 + 40 * limits.budget
    left = 0.75 * effort.work
    left -= search.improve(problem.total, steps, left, reserve=0.25)
    bound = program.bound(search.best.covered, 0.25 * effort.work, effort)
    small = program.complete and program.entries * problem.users * _WORK_PER_ENTRY_AND_USER <= effort.work
    if search.best.covered < bound and small:
        team, proven = program.solve(1 + int(effort.work / _WORK_PER_NODE), effort)
        bound = min(bound, proven)
        if team and team.covered > search.best.covered:
            search.best = team
    while search.best.covered < bound and left > 0 and effort.seconds_left():
        steps *= 2
        left -= search.improve(bound, steps, left)
    team = search.best
    team.prune()
    if team.covered == problem.total:
        team = _fewest(team, left, effort, seed)
    return Solution(team.plan(), bound, effort.timed_out)


def _fewest(team: Team, work: float, effort: Effort, seed: int) -> Team:
    """Everything is covered, so look for a smaller team that does the same."""
    while team.size > 1 and work > 0 and effort.seconds_left():
        smaller = team.copy()
        smaller.limits = team.limits._replace(budget=team.size - 1)
        smaller.settle()
        search = Search(smaller, seed, effort)
        work -= search.improve(team.covered, 300 + 20 * team.size, work)
        if search.best.covered < team.covered:
            break
        team = search.best
        team.prune()
    return team
