"""Obeys each command once, in the order of issue, and reports its fate."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from motekin import mqtt
from motekin.errors import InputError
from motekin.gateway.catalog import Label

if TYPE_CHECKING:
    from motekin.gateway.core import Gateway

_SCOPE = "command"
_MOST_FATES = 16  # remembered for each target
State = Literal["accepted", "done", "refused"]


@dataclass
class _Target:
    """A channel's label, an output, a model or the next round. Stored as JSON."""

    issued_s: float
    fates: dict[str, list]  # the state and its text, by command id
    waiting: list  # until the node has obeyed: the command's id, "label" or "output", the node and the index


class Commands:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._targets = {name: _Target(**values) for name, values in gateway.journal.saved(_SCOPE).items()}
        self._waiting = {name for name, target in self._targets.items() if target.waiting}

    def obey(self, id: str, command: mqtt.Command, local: bool = False) -> None:
        """A `local` command is from the command line. It cannot come twice or late, and needs no reply."""
        name = json.dumps([type(command).__name__, *_address(command)])
        target = self._targets.get(name) or _Target(0, {}, [])
        if id in target.fates:
            self._reply(id, *target.fates[id])
        elif not local and command.issued_s < target.issued_s:
            self._reply(id, "refused", "A later command has replaced it.")
        else:
            try:
                waiting = self._carry_out(command)
            except InputError as error:
                self._gateway.journal.warn(f"Refused a command: {error}")
                if not local:
                    self._reply(id, "refused", str(error))
                return
            self._targets[name] = target
            if target.waiting:
                self._settle(name, target.waiting[0], "refused", "A later command has replaced it.")
            if not local:
                target.issued_s = command.issued_s
                target.waiting = [id, *waiting] if waiting else []
                self._settle(name, id, "accepted" if waiting else "done")

    def check(self) -> None:
        """Reports the commands that nodes have now obeyed."""
        for name in list(self._waiting):
            id, what, node, index = self._targets[name].waiting
            peer = self._gateway.hub.peers[node]
            if what == "label":
                done = str(index) not in peer.wanted_labels
            else:
                done = peer.wanted_outputs[str(index)] == bool(peer.outputs_on >> index & 1)
            if done:
                self._settle(name, id, "done")

    def _carry_out(self, command: mqtt.Command) -> tuple[str, int, int] | None:
        """What is still to be done by a node, if anything."""
        gateway = self._gateway
        if isinstance(command, mqtt.Label):
            quantity, unit = (command.quantity or "").strip(), (command.unit or "").strip() or None
            at = gateway.label(command.device, command.channel, Label(quantity, unit) if quantity else None)
            return ("label", *at) if at else None
        if isinstance(command, mqtt.Switch):
            return ("output", *gateway.switch(command.device, command.output, command.on))
        if isinstance(command, mqtt.Model):
            gateway.pipeline.install(command)
        else:
            gateway.request_round()
        return None

    def _settle(self, name: str, id: str, state: State, text: str = "") -> None:
        target = self._targets[name]
        target.fates = dict([*target.fates.items()][1 - _MOST_FATES :]) | {id: [state, text]}
        if state == "accepted":
            self._waiting.add(name)
        else:
            self._waiting.discard(name)
            target.waiting = []
        self._gateway.journal.put(_SCOPE, name, vars(target))
        self._reply(id, state, text)

    def _reply(self, id: str, state: State, text: str) -> None:
        self._gateway.journal.send(mqtt.Reply(command=id, state=state, text=text[:2000]))


def _address(command: mqtt.Command) -> list[str]:
    return [getattr(command, field) for field in ("device", "channel", "output", "name") if hasattr(command, field)]
