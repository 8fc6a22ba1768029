"""`cztrend init`: a first configuration, with the model's inputs and whatever the plant was heard to send."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from cztrend.commissioning.examples import ADVICE, example_settings, example_tag
from cztrend.commissioning.listening import Listener
from cztrend.commissioning.matching import list_tags, match_tags
from cztrend.commissioning.toml_text import toml_line, toml_table
from cztrend.config.schema import Config, explain
from cztrend.errors import CztrendError
from cztrend.model.card import Card

# The options that become keys of [source], and that listening does not change. The others become keys of [mqtt].
_SOURCE_KEYS = ("pattern", "encoding", "date_order", "timezone")


class Draft:
    """A configuration that is being put together."""

    def __init__(self, card: Card, model_path: str, furnace: str, kind: str, options: Mapping[str, Any]) -> None:
        """`options` are those of the command that the user has given."""
        self._card, self._model_path, self._furnace, self._mqtt = card, model_path, furnace, dict(options)
        topic, path = self._mqtt.pop("topic", None), self._mqtt.pop("path", None)
        self._given = {key: self._mqtt.pop(key) for key in options if key in _SOURCE_KEYS}
        self._source = {"kind": kind} | example_settings(kind, furnace, topic, path) | self._given
        self._notes = {spec.name: f"trained on {spec.low:.6g} to {spec.high:.6g}" for spec in card.inputs}
        if card.phase:
            self._notes.setdefault(card.phase.tag, "the phase")
        self._tags = {
            name: example_tag(kind, name, i, is_code=name not in card.names) for i, name in enumerate(self._notes)
        }
        table = {"furnace": furnace, "model": Path(model_path), "mqtt": self._mqtt}
        try:
            self._config = msgspec.convert(table | {"source": self._source | {"tags": self._tags}}, Config)
        except msgspec.ValidationError as error:
            why = explain(error, set())
            raise CztrendError(f"these options make no configuration for --source {kind}: {why}") from error

    def listen(self, wait_ms: int | None) -> Iterator[str]:
        """Take up the source's format, and each tag that bears an input's name. Tell what was found, and what not."""
        listener = Listener(self._config, self._card, None, wait_ms)
        with closing(listener.link):
            survey = listener.listen()
        if not survey.heard:
            raise CztrendError("; ".join(survey.problems) or "no tags came; check the topic, or give a longer --wait")
        self._source |= survey.settings | self._given
        form = f" in the format {survey.settings['format']}" if "format" in survey.settings else ""
        yield f"Found {len(survey.heard)} tags{form}:\n{list_tags(survey.heard)}"
        yield from (f"To settle: {remark}" for remark in survey.doubts + survey.notes)
        for name, match in match_tags(self._card.inputs, self._card.phase, survey.heard).items():
            if match.key is not None:
                self._tags[name] = {"key": match.key}
            else:
                finding = f"perhaps {match.guesses}" if match.guesses else "no tag that was heard fits"
                self._notes[name] += f"; {finding}"
                yield f"To settle: {name}: {finding}"

    def text(self) -> str:
        """The TOML file."""
        lines = [toml_line("furnace", self._furnace), toml_line("model", self._model_path)]
        lines += ["", "# Any host but loopback is reached with TLS.", *toml_table("mqtt", self._mqtt)]
        lines += ["", *toml_table("source", self._source), *(f"# {line}" for line in ADVICE[self._source["kind"]])]
        lines += ["", "# Put the plant's own names or addresses on the right. Any tag may take scale and offset."]
        lines += ["[source.tags]"]
        lines += [f"{toml_line(name, tag)}  # {self._notes[name]}" for name, tag in self._tags.items()]
        if self._card.phase:
            lines += ["", *toml_table("phase", msgspec.to_builtins(self._card.phase))]
        return "\n".join(lines) + "\n"
