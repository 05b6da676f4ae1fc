"""A plan under construction, which always knows what adding or dropping each user would change."""

import copy

import numpy as np

from motekin.allocate._problem import Limits, Plan, Problem

_ARRAYS = ("taken", "central", "near", "gain", "loss", "_count", "_owner")


class Team:
    """Between moves it may be over budget, or hold members who meet no head; `settle` mends both."""

    def __init__(self, problem: Problem, limits: Limits) -> None:
        self.problem, self.limits = problem, limits
        self._capped = limits.capped  # it stays so if the budget is lowered later
        self.size = self.heads = self.covered = 0
        self.work = 0.0
        self.taken = np.zeros(problem.users, bool)
        self.central = np.zeros(problem.users, bool)
        # How many heads each user can meet. With no cap, the server reaches everyone and heads are not tracked.
        self.near = np.full(problem.users, not limits.capped, np.int32)
        self.gain = (problem.ranges @ problem.weights).astype(np.int32)  # zones that the user would add
        self.loss = np.zeros(problem.users, np.int32)  # zones that only this participant covers
        self._count = np.zeros(len(problem.weights), np.int32)
        self._owner = np.zeros(len(problem.weights), np.intp)  # the XOR of those who cover a patch: its one owner
        self._weights = problem.weights.astype(np.int32)
        self._crowds = np.array([len(users) for users in problem.visitors_of], np.intp)
        self._scan_work = 4 + problem.users / 1500

    def copy(self) -> "Team":
        twin = copy.copy(self)
        for name in _ARRAYS:
            setattr(twin, name, getattr(self, name).copy())
        return twin

    def add(self, user: int) -> None:
        patches = self.problem.patches_of[user]
        count = self._count[patches]
        shared = patches[count == 1]
        np.subtract.at(self.loss, self._owner[shared], self._weights[shared])
        self.loss[user] = gained = int(self.gain[user])
        self._shift_gains(patches[count == 0], np.subtract)
        self._count[patches] = count + 1
        self._owner[patches] ^= user
        self.taken[user] = True
        self.size += 1
        self.covered += gained

    def drop(self, user: int) -> None:
        if self.central[user]:
            self.demote(user)
        patches = self.problem.patches_of[user]
        self._count[patches] = count = self._count[patches] - 1
        self._owner[patches] ^= user
        left = patches[count == 1]
        np.add.at(self.loss, self._owner[left], self._weights[left])
        self._shift_gains(patches[count == 0], np.add)
        self.taken[user] = False
        self.size -= 1
        self.covered -= int(self.loss[user])
        self.loss[user] = 0

    def _shift_gains(self, patches: np.ndarray, shift: np.ufunc) -> None:
        self.work += 14
        if len(patches):
            users = np.concatenate([self.problem.visitors_of[patch] for patch in patches.tolist()])
            shift.at(self.gain, users, self._weights[patches].repeat(self._crowds[patches]))
            self.work += len(patches) / 5 + len(users) / 150

    def promote(self, user: int) -> None:
        if not self.taken[user]:
            self.add(user)
        self.near[self.contacts(user)] += 1
        self.central[user] = True
        self.heads += 1

    def demote(self, user: int) -> None:
        self.near[self.contacts(user)] -= 1
        self.central[user] = False
        self.heads -= 1

    def contacts(self, user: int) -> np.ndarray:
        found = self.problem.contacts(user)
        self.work += 4 + len(found) / 100
        return found

    def where(self, mask: np.ndarray) -> np.ndarray:
        self.work += self._scan_work
        return mask.nonzero()[0]

    def members(self) -> np.ndarray:
        return self.where(self.taken > self.central)

    def orphans(self) -> np.ndarray:
        return self.where(self.taken & (self.near == 0))

    def strongest(self, allowed: np.ndarray | bool, luck: np.ndarray | float = 1) -> int | None:
        """The allowed user who adds most, if any adds something. `luck` scales the gains."""
        self.work += self._scan_work
        gains = self.gain * allowed * luck
        user = int(gains.argmax())
        return user if gains[user] > 0 else None

    def fill(self, luck: np.ndarray | float = 1, *, heads_first: bool = False) -> None:
        """Add the strongest user who can be reached, again and again. One who meets no head becomes one."""
        while self.size < self.limits.budget:
            vacancy = self._capped and self.heads < self.limits.direct
            user = self.strongest(vacancy or self.near > 0, luck)
            if user is None:
                return
            (self.promote if vacancy and (heads_first or not self.near[user]) else self.add)(user)

    def settle(self) -> None:
        """Drop members who meet no head, then the weakest until the budget holds."""
        for user in self.orphans().tolist():
            self.drop(user)
        while self.size > self.limits.budget:
            members = self.members()
            pool = members if len(members) else self.where(self.central)
            self.drop(int(pool[self.loss[pool].argmin()]))

    def prune(self) -> None:
        """Drop participants who add nothing, unless a member depends on them."""
        for user in [*self.members().tolist(), *self.where(self.central).tolist()]:
            if not self.loss[user]:
                met = self.contacts(user) if self.central[user] else np.array([user])
                if not (self.taken[met] & (self.near[met] == 1) & (met != user)).any():
                    self.drop(user)

    def plan(self) -> Plan:
        if not self._capped:
            return dict.fromkeys(self.where(self.taken).tolist())
        plan: Plan = dict.fromkeys(self.where(self.central).tolist())
        for head in list(plan):
            met = self.contacts(head)
            for user in met[self.taken[met]].tolist():
                plan.setdefault(user, head)
        return plan


def greedy_team(problem: Problem, limits: Limits) -> Team:
    """The better of two greedy plans: with the first picks as heads, or with a new head only where none is near."""
    teams = []
    for heads_first in (False, True)[: 1 + limits.capped]:
        teams.append(Team(problem, limits))
        teams[-1].fill(heads_first=heads_first)
    return max(teams, key=lambda team: team.covered)
