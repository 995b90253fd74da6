"""Kafka messages to tables. Each message is recognised by its first bytes, so a topic may mix formats.

Avro, Protobuf and JSON Schema are turned into JSON first. So envelopes, nesting and limits are handled once, and an
event means the same in every format.
"""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from ...core.errors import DriftmillError
from .envelopes import Envelope, key_text
from .json_messages import JsonCodec, decode_json
from .parts import Decoded, Part, Unreadable, is_arrow
from .parts import Indices as Indices
from .registry import SchemaRegistry
from .wire import WireFormat


class MessageDecoder:
    """Decodes one topic's messages, on one thread. `record` names the field of an envelope that holds the row.

    With a registry, both methods may wait for it, and raise `RegistryOutageError`. They can then be called again.
    """

    def __init__(self, registry: SchemaRegistry | None = None, record: str | None = None) -> None:
        self._json = JsonCodec()
        self._wire = WireFormat(registry) if registry else None
        self._envelope = Envelope(record) if record else None
        self.reads_keys = bool(registry or record)

    def decode(self, values: Sequence[bytes | None]) -> Decoded:
        """The rows of `values` in order, and what could not be read."""
        texts, failed = self._wire.to_json(values) if self._wire else (values, [])
        if not failed and not self._envelope:
            parts, unreadable = self._tables(texts)
            if not all(texts):
                absent = np.array([text is None for text in texts])
                parts = [part._replace(tombstone=absent[part.message]) for part in parts]
        else:
            skipped = {bad.message for bad in failed}
            parts, unreadable = self._rows([item for item in enumerate(texts) if item[0] not in skipped])
        # A dead letter holds the bytes that were sent, not their translation.
        unreadable = [
            bad if texts[bad.message] is values[bad.message] else bad._replace(value=values[bad.message] or b"")
            for bad in unreadable
        ]
        return parts, sorted(failed + unreadable)

    def key_texts(self, keys: Sequence[bytes | None]) -> list[str | None]:
        """The id that each message key stands for."""
        return [None if key is None else self._key_text(key) for key in keys]

    def _key_text(self, key: bytes) -> str:
        try:
            # A binary key may start with a zero by chance. No registry has so many schemas that their ids do not.
            if self._wire and key.startswith(b"\0\0"):
                return key_text(self._wire.one_to_json(key))
            if self._envelope and key.startswith(b"{"):
                return key_text(key)
        except DriftmillError:
            pass
        return key.decode(errors="backslashreplace")

    def _rows(self, messages: list[tuple[int, bytes | None]]) -> Decoded:
        """Decode some of a batch's messages, or the rows in their envelopes."""
        if self._envelope:
            rows, failed = self._envelope.open_all(messages)
        else:
            rows, failed = [(index, 0, text is None, text) for index, text in messages], []
        if not rows:
            return [], failed
        *places, texts = zip(*rows, strict=True)
        message, line, tombstone = map(np.array, places)
        parts, unreadable = self._tables(texts)
        parts = [Part(table, message[at], line[at] + inner, tombstone[at]) for table, at, inner, _ in parts]
        moved = [Unreadable(int(message[at]), int(line[at]) + inner, why, text) for at, inner, why, text in unreadable]
        return parts, failed + moved

    def _tables(self, values: Sequence[bytes | None]) -> Decoded:
        if values and not is_arrow(values[0]) and (decoded := self._json.decode_usual(values)):
            return decoded
        parts: list[Part] = []
        unreadable: list[Unreadable] = []
        for arrow, run in groupby(enumerate(values), lambda item: is_arrow(item[1])):
            decode = decode_json
            if arrow:
                from .arrow import decode_arrow as decode  # pyarrow is slow to import.
            good, bad = decode(run)
            parts += good
            unreadable += bad
        if parts and not any(map(is_arrow, values)):
            self._json.learn_shape(values, parts)
        return parts, unreadable
