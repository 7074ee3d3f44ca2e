"""The records in etcd: a local copy that fetches only what changed, and compare-and-swap."""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from sgetools.services.definition import Definition
from sgetools.services.errors import StoreUnreachableError, missing_extra
from sgetools.services.guard import now
from sgetools.services.records import Beat, Hold, Zone
from sgetools.services.settings import KeyFiles, Settings

with missing_extra():
    from etcd3gw.client import Etcd3Client
    from etcd3gw.exceptions import Etcd3Exception

VERSION = 1
_KINDS: dict[str, type] = {"definitions": Definition, "holds": Hold, "beats": Beat, "zones": Zone}
_FOLDERS = {kind: folder for folder, kind in _KINDS.items()}
_GLANCE_SECONDS = 0.3

Record = TypeVar("Record")
Key = tuple[type, str]


class _Entry(NamedTuple):
    record: Any
    revision: int
    seen: float


class Member:
    """One etcd server."""

    def __init__(self, url: str, ca: str, client: tuple[str, str] | None) -> None:
        self.url, parts = url, urlsplit(url)
        self._client = Etcd3Client(
            parts.hostname or "", parts.port or 2379, "https", api_path="/v3/"
        )
        session = self._client.session
        session.trust_env = False  # No proxy, and no other authority than ours.
        session.verify, session.cert = ca, client

    def ask(self, path: str, request: Mapping[str, object], timeout: float) -> dict[str, Any]:
        self._client.timeout = timeout
        try:
            return dict(self._client.post(self._client.get_url(path), json=request))
        except (Etcd3Exception, OSError) as error:
            said = str(getattr(error, "detail_text", None) or error)
            raise StoreUnreachableError(f"{self.url}: {_gist(said)}", output=said) from None

    def close(self) -> None:
        self._client.session.close()


class Store:
    """Each request goes to one member, and after a failure the next goes to another."""

    def __init__(self, settings: Settings, keys: KeyFiles, host: str = "") -> None:
        client = (str(keys.certificate), str(keys.key))
        urls = sorted(settings.urls, key=lambda url: url != settings.url_of(host))
        self.members = [Member(url, str(keys.ca), client) for url in urls]
        self.timeout = 2.0
        self.revision = 0
        self._prefix = f"/sgetools/{settings.cluster}/v{VERSION}/"
        self._entries: dict[type, dict[str, _Entry]] = {kind: {} for kind in _FOLDERS}

    def get(self, kind: type[Record], name: str) -> Record | None:
        entry = self._entries[kind].get(name)
        return entry.record if entry else None

    def all(self, kind: type[Record]) -> dict[str, Record]:
        return {name: entry.record for name, entry in self._entries[kind].items()}

    def seen(self, kind: type, name: str) -> float:
        """When this copy learnt of the record's last writing."""
        return self._entries[kind][name].seen

    def refresh(self) -> None:
        """Bring the copy up to date, through any member that is with the majority."""
        failures = []
        for _ in range(max(2, len(self.members))):
            try:
                return self._take(self._ask("kv/range", self._news(), self.timeout))
            except StoreUnreachableError as error:
                failures.append(str(error))
        raise StoreUnreachableError(
            "etcd has no majority, or cannot be reached. Check that `sgetools service agent` runs "
            "on its hosts.\n" + "\n".join(dict.fromkeys(failures))
        )

    def glance(self) -> None:
        """Take what one member knows. That is quick and works in an election, but may be old."""
        for _ in self.members:
            try:
                request = {**self._news(), "serializable": True}
                answer = self._ask("kv/range", request, _GLANCE_SECONDS)
                if int(answer["header"]["revision"]) > self.revision:
                    self._take(answer)
                return
            except StoreUnreachableError:
                continue

    def commit(self, changes: Mapping[Key, object], unchanged: Iterable[Key] = ()) -> bool:
        """Write records, or delete those given as None, if `unchanged` are still as in the copy.

        Either way the copy is then up to date.
        """
        news = {"request_range": self._news()}
        request = {
            "compare": [self._comparison(key) for key in unchanged],
            "success": [*(self._change(*change) for change in changes.items()), news],
            "failure": [news],
        }
        answer = self._ask("kv/txn", request, self.timeout)
        self._take({**answer["responses"][-1]["response_range"], "header": answer["header"]})
        return bool(answer.get("succeeded"))

    def close(self) -> None:
        for member in self.members:
            member.close()

    def _ask(self, path: str, request: Mapping[str, object], timeout: float) -> dict[str, Any]:
        try:
            return self.members[0].ask(path, request, timeout)
        except StoreUnreachableError:
            self.members.append(self.members.pop(0))
            raise

    def _news(self) -> dict[str, object]:
        return {**self._everything(), "min_mod_revision": self.revision + 1}

    def _everything(self) -> dict[str, object]:
        return {"key": _encode(self._prefix), "range_end": _encode(self._prefix[:-1] + "0")}

    def _take(self, answer: dict[str, Any]) -> None:
        entries = self._merged(answer, {kind: dict(old) for kind, old in self._entries.items()})
        # The count is of all keys, changed or not, and so gives a deletion away.
        is_whole = sum(map(len, entries.values())) == int(answer.get("count", 0))
        if not is_whole or int(answer["header"]["revision"]) < self.revision:
            answer = self._ask("kv/range", self._everything(), self.timeout)
            entries = self._merged(answer, {kind: {} for kind in _FOLDERS})
        self._entries, self.revision = entries, int(answer["header"]["revision"])

    def _merged(
        self, answer: dict[str, Any], entries: dict[type, dict[str, _Entry]]
    ) -> dict[type, dict[str, _Entry]]:
        seen = now()
        for item in answer.get("kvs", ()):
            folder, _, name = b64decode(item["key"]).decode()[len(self._prefix) :].partition("/")
            kind, revision = _KINDS[folder], int(item["mod_revision"])
            entry = self._entries[kind].get(name)
            if entry is None or entry.revision != revision:
                entry = _Entry(kind(**json.loads(b64decode(item["value"]))), revision, seen)
            entries[kind][name] = entry
        return entries

    def _key(self, key: Key) -> str:
        return _encode(f"{self._prefix}{_FOLDERS[key[0]]}/{key[1]}")

    def _comparison(self, key: Key) -> dict[str, object]:
        entry = self._entries[key[0]].get(key[1])
        revision = entry.revision if entry else 0
        return {"key": self._key(key), "target": "MOD", "result": "EQUAL", "mod_revision": revision}

    def _change(self, key: Key, record: object) -> dict[str, object]:
        if record is None:
            return {"request_delete_range": {"key": self._key(key)}}
        return {"request_put": {"key": self._key(key), "value": _encode(json.dumps(vars(record)))}}


def _encode(text: str) -> str:
    return b64encode(text.encode()).decode()


def _gist(said: str) -> str:
    """The HTTP library's words run to several lines, and differ from one try to the next."""
    for words in ("timed out", "Connection refused", "No route to host", "no leader"):
        if words in said:
            return words.lower()
    return said.rpartition("Caused by ")[2][:300]
