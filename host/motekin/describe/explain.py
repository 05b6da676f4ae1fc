"""Turns a node's verdict into the user's own words."""

from collections import defaultdict
from collections.abc import Mapping

from motekin.describe.result import Doubt, Kin, StreamResult
from motekin.descriptions import Status
from motekin.readings import Label
from motekin.tokens import label_token
from motekin.vocabulary import find_quantity
from motekin_node import infer
from motekin_node.verdict import Verdict

Key = tuple[str, str]  # device and channel


class Explainer:
    def __init__(self, labels: Mapping[Key, Label]) -> None:
        self._labels = labels
        self._quantities = {label_token(label.quantity): label.quantity for label in labels.values()}
        self._units = defaultdict(set)
        for label in labels.values():
            if label.unit:
                self._units[label.quantity].add(label.unit)

    def unjudged(self, key: Key, why: str, cell: int) -> StreamResult:
        """A stream without a verdict. A label that a person gave it stands."""
        label = self._labels.get(key)
        if label is None:
            return StreamResult(*key, None, None, None, "unknown", None, 0.0, why, cell=cell)
        unit = self._unit(label.quantity, key)
        return StreamResult(*key, label.quantity, _term(label.quantity), unit, "given", None, 1.0, why, cell=cell)

    def judged(
        self, key: Key, verdict: Verdict, streams: Mapping[int, Key], cluster: int | None, cell: int
    ) -> StreamResult:
        """`streams` names the cell's table keys."""
        nearest = self._kin(streams.get(verdict.kin), verdict.kin_distance)
        runner_up = self._kin(streams.get(verdict.rival), verdict.rival_distance)
        quantity = self._quantities.get(verdict.label)
        status: Status = "given" if key in self._labels else "inferred" if quantity else "unknown"
        unit = quantity and self._unit(quantity, key if status == "given" else streams.get(verdict.kin))
        why = _why(verdict.reason, nearest, runner_up, self._quantities.get(verdict.doubt))
        term, confidence, core = _term(quantity), verdict.confidence / 100, verdict.core
        return StreamResult(
            *key, quantity, term, unit, status, cluster, confidence, why, nearest, runner_up, core, cell
        )

    def doubt(self, key: Key, verdict: Verdict) -> Doubt | None:
        resembles = self._quantities.get(verdict.doubt)
        return Doubt(*key, self._labels[key].quantity, resembles) if resembles and key in self._labels else None

    def _kin(self, key: Key | None, distance: int) -> Kin | None:
        return Kin(*key, self._labels[key].quantity, distance) if key and key in self._labels else None

    def _unit(self, quantity: str, source: Key | None) -> str | None:
        """The source's own unit, or else the only one that anybody gave for the quantity."""
        label = self._labels.get(source) if source else None
        if label and label.unit:
            return label.unit
        units = self._units[quantity]
        return next(iter(units)) if len(units) == 1 else None


def _term(quantity: str | None) -> str | None:
    known = find_quantity(quantity) if quantity else None
    return known.term if known else None


def _why(reason: int, nearest: Kin | None, runner_up: Kin | None, resembles: str | None) -> str:
    if reason == infer.GIVEN:
        return f"Labelled by you, but it looks like {resembles}." if resembles else "Labelled by you."
    if nearest is None:
        return "No labelled stream was heard to compare it with."
    first = f"{nearest.device}/{nearest.channel} ({nearest.quantity}, distance {nearest.distance:g})"
    second = f"{runner_up.quantity} (distance {runner_up.distance:g})" if runner_up else "none"
    if reason == infer.STRANGER:
        return f"Unlike any labelled kind. The nearest is {first}."
    if reason == infer.AMBIGUOUS:
        return f"Too close to call. Nearest: {first}; runner-up: {second}."
    how = "Close to" if reason == infer.NEAR else "Linked by similar streams to"
    return f"{how} {first}; runner-up: {second}."
