"""Local search: take a small part of the plan apart, rebuild it greedily, and accept the result by annealing."""

from random import Random

import numpy as np

from motekin.allocate._problem import Effort
from motekin.allocate._team import Team

_HEAD_MOVES = 0.4  # their share of all moves
_HEAT = 0.05  # at first, the loss that a move gets away with, as a share of what a participant brings
_LUCK = 0.35  # the most by which chance lowers a user's gain, so that rebuilds differ
_STEPS_TO_COOL = 40  # for each place in the budget


class Search:
    def __init__(self, team: Team, seed: int, effort: Effort) -> None:
        self.best = team
        self._effort = effort
        self._random = Random(seed)
        self._lucks = 1 - _LUCK * np.random.default_rng(seed).random(team.problem.users + 4096, np.float32)

    def improve(self, goal: int, steps: int, work: float, reserve: float = 0) -> float:
        """Cool once from the best plan, until it covers `goal` or the steps or work run out. Returns the work spent."""
        team, spent = self.best, 0.0
        start_heat = _HEAT * team.covered / max(team.size, 1)
        for step in range(steps):
            if self.best.covered >= goal or spent >= work or not self._effort.seconds_left(reserve):
                break
            trial = team.copy()
            trial.work = 30 + trial.problem.users / 400
            if trial.heads and self._random.random() < _HEAD_MOVES:
                self._move_heads(trial)
            else:
                self._move_members(trial)
            spent += trial.work
            done = max(step / steps, spent / work)
            # Heat helps only if there is time to cool every part of the plan again.
            expected_steps = step / done if step else 0
            heat = start_heat * max(1 - done, 0) * min(1, expected_steps / (_STEPS_TO_COOL * trial.limits.budget))
            if team.covered - trial.covered <= heat * self._random.expovariate(1):
                team = trial
                if team.covered > self.best.covered:
                    self.best = team
        return spent

    def _luck(self, team: Team) -> np.ndarray:
        start = self._random.randrange(4096)
        return self._lucks[start : start + team.problem.users]

    def _any(self, users: np.ndarray) -> int:
        return int(users[self._random.randrange(len(users))])

    def _move_members(self, team: Team) -> None:
        """Force a member out or an outsider in, and choose again around that spot."""
        members, luck = team.members(), self._luck(team).copy()
        if not len(members):
            self._move_heads(team)
            return
        user = self._any(members)
        if self._random.random() < 0.5:
            luck[user] = 0
            team.drop(user)
            met = team.contacts(user)
            user = int(met[(team.gain[met] * luck[met] * (team.near[met] > 0)).argmax()])
        else:
            outsiders = team.where((team.near > 0) & (team.gain > 0))
            if len(outsiders):
                user = max((self._any(outsiders) for _ in range(8)), key=lambda each: team.gain[each])
        if team.near[user] and not team.taken[user] and luck[user]:
            before = team.loss[members]
            team.add(user)
            hurt = members[team.loss[members] < before]
            for rival in hurt[team.loss[hurt].argsort(kind="stable")[: self._random.randrange(3)]].tolist():
                team.drop(rival)
        self._rebuild(team, luck)

    def _move_heads(self, team: Team) -> None:
        """Retire a head or two, add users whom no head meets, and appoint the heads who keep the most of them."""
        random, luck = self._random, self._luck(team)
        retired = []
        for _ in range(min(team.heads, 1 + (random.random() < 0.25))):
            retired.append(self._any(team.where(team.central)))
            team.demote(retired[-1])
        share = random.choice((0, 0.3, 1))
        for user in team.orphans().tolist():
            if random.random() < share:
                team.drop(user)
        for _ in range(random.randrange(min(team.limits.budget // team.limits.direct, 8) + 2)):
            if (wish := team.strongest(team.near == 0, luck)) is not None:
                team.add(wish)
        for _ in retired:
            self._appoint(team, retired[0] if random.random() < 0.7 else None)
        self._rebuild(team, luck)

    def _appoint(self, team: Team, barred: int | None) -> None:
        orphans, members = team.orphans(), team.members()
        if not len(orphans):
            return
        price = 0.7 * team.loss[members].min()  # roughly what a place in the budget is worth
        scores = np.where(team.taken, 0, team.gain - price)
        for user in orphans.tolist():
            scores[team.contacts(user)] += (team.loss[user] - price) * (0.5 + self._random.random())
        if barred is not None:
            scores[barred] = -np.inf
        candidates = team.contacts(self._any(orphans))  # none is a head, or the orphan would be none
        team.promote(int(candidates[scores[candidates].argmax()]))

    def _rebuild(self, team: Team, luck: np.ndarray) -> None:
        team.settle()
        team.fill(luck)
        while len(members := team.members()):
            weakest = int(members[team.loss[members].argmin()])
            user = team.strongest(team.near > 0, luck > 0)
            if user is None or team.gain[user] <= team.loss[weakest]:
                return
            team.add(user)
            team.drop(weakest)
