"""The models that one furnace keeps in its state folder, and which of them is live.

A model's file is on disk before the catalog names it, and the catalog is replaced in one step. So a power cut at any
moment leaves a working model.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from cztrend.config.schema import Config
from cztrend.errors import CztrendError, ModelError, own_errors
from cztrend.files import replacing
from cztrend.model.session import Model, digest_of
from cztrend.storage.lock import take_lock
from cztrend.storage.marker import sync_folder
from cztrend.times import now_ms

FORMAT_VERSION = 1
MOST_KEPT = 10


class Entry(Struct):
    """Where a kept model came from."""

    installed_at: int
    origin: str


class Roles(Struct, kw_only=True):
    """Which model has which role. A model is named by its digest."""

    format_version: int = FORMAT_VERSION
    revision: int = 0
    live: str = ""
    shadow: str = ""
    earlier: list[str] = []  # what `rollback` goes back to, newest last
    entries: dict[str, Entry] = {}  # oldest first
    # The configured model file as it was last taken. A reload takes it again only if it has changed.
    file: str = ""
    file_digest: str = ""

    def make_live(self, digest: str) -> None:
        """Give a kept model the live role, so that `rollback` undoes that."""
        if self.live and self.live != digest:
            self.earlier = [*(kept for kept in self.earlier if kept not in (digest, self.live)), self.live]
        self.live = digest
        if self.shadow == digest:
            self.shadow = ""


class Running(Struct):
    """The service's answer to one revision of the catalog."""

    revision: int
    live: str
    shadow: str
    error: str


class ModelCatalog:
    """The folder `models` in a furnace's state. Change it only within `editing`."""

    def __init__(self, state: Path) -> None:
        self._state, self._folder = state, state / "models"
        self._catalog, self._running = self._folder / "catalog.json", self._folder / "running.json"
        # By digest. Loading one a second time would cost the process memory for good.
        self.loaded: dict[str, Model] = {}

    def path(self, digest: str) -> Path:
        """Give the file of a kept model."""
        return self._folder / f"{digest}.onnx"

    def open(self, path: Path) -> Model:
        """Load the model in any file, unless it has been loaded."""
        model = next((model for digest, model in self.loaded.items() if has_digest(path, digest)), None)
        model = model or Model.load(path)
        model.content = b""
        return self.loaded.setdefault(model.digest, model)

    def load(self, digest: str) -> Model:
        """Load a kept model, and verify that it is the one that was kept."""
        model = self.loaded.get(digest) or self.open(self.path(digest))
        if model.digest != digest:
            raise ModelError(f"the kept model {self.path(digest)} is damaged; install it again")
        return model

    def read(self) -> Roles:
        """Give the roles, which are empty before the first model is kept."""
        try:
            roles = msgspec.json.decode(self._catalog.read_bytes(), type=Roles)
        except FileNotFoundError:
            return Roles()
        except OSError as error:
            raise CztrendError(f"cannot read {self._catalog}: {error.strerror}") from error
        except (msgspec.DecodeError, UnicodeError) as error:
            raise CztrendError(
                f"{self._catalog} is damaged ({error}); delete it, and install the model again"
            ) from error
        if roles.format_version > FORMAT_VERSION:
            raise CztrendError(f"{self._catalog} needs a newer cztrend; upgrade it")
        return roles

    def mark(self) -> tuple[int, int] | None:
        """Give a cheap value that changes whenever the catalog is written."""
        try:
            status = self._catalog.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns

    @contextlib.contextmanager
    def editing(self, *, wait_s: float) -> Iterator[Roles]:
        """Give the roles, and keep other processes from changing the catalog meanwhile."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / "lock").touch()
            self._hand_over(self._folder, 0o755)
            self._hand_over(self._folder / "lock", 0o644)
        except OSError as error:
            raise CztrendError(f"cannot write to {self._folder}: {error.strerror}; run this as its owner") from error
        lock = take_lock(self._folder / "lock", wait_s=wait_s)
        if lock is None:
            raise CztrendError(f"another `cztrend model` is changing {self._folder}; try again when it has finished")
        with contextlib.closing(lock):
            if not self._catalog.exists():
                self._migrate()
            yield self.read()

    def keep(self, roles: Roles, model: Model, origin: Path) -> None:
        """Store a copy of the model's file `origin`, and list it in `roles`, with no role yet."""
        if not has_digest(self.path(model.digest), model.digest):
            self._write(self.path(model.digest), _content_of(origin, model.digest))
        roles.entries.setdefault(model.digest, Entry(now_ms(), str(origin)))

    def write(self, roles: Roles) -> None:
        """Make `roles` the next revision, and delete the oldest models beyond MOST_KEPT."""
        spare = [digest for digest in roles.entries if digest not in (roles.live, roles.shadow, *roles.earlier)]
        surplus = [*spare, *roles.earlier][: max(len(roles.entries) - MOST_KEPT, 0)]
        roles.entries = {digest: entry for digest, entry in roles.entries.items() if digest not in surplus}
        roles.earlier = [digest for digest in roles.earlier if digest not in surplus]
        roles.revision += 1
        self._write(self._catalog, msgspec.json.format(msgspec.json.encode(roles)))
        for digest in surplus:
            self.path(digest).unlink(missing_ok=True)

    def read_answer(self) -> Running | None:
        """Give what the service last said that it runs."""
        try:
            return msgspec.json.decode(self._running.read_bytes(), type=Running)
        except (OSError, msgspec.DecodeError, UnicodeError):
            return None

    def write_answer(self, running: Running) -> None:
        """Tell `cztrend model` what the service runs."""
        self._write(self._running, msgspec.json.encode(running))

    def _migrate(self) -> None:
        """Release 0.1.0 had no catalog, and kept one copy of its model."""
        roles, path = Roles(), self._state / "last-good.onnx"
        with contextlib.suppress(ModelError):
            self.keep(roles, model := self.open(path), path)
            roles.make_live(model.digest)
            self.write(roles)

    def _write(self, path: Path, content: bytes) -> None:
        try:
            with replacing(path) as scratch:
                scratch.write_bytes(content)
                self._hand_over(scratch, 0o644)
        except OSError as error:
            raise CztrendError(f"cannot write {path}: {error.strerror}") from error
        sync_folder(self._folder)

    def _hand_over(self, path: Path, mode: int) -> None:
        """What root makes here must be usable by the service's own user, whatever root's umask is."""
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            owner = self._state.stat()
            handle = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
            try:
                os.fchown(handle, owner.st_uid, owner.st_gid)
                os.fchmod(handle, mode)
            finally:
                os.close(handle)


def has_digest(path: Path, digest: str) -> bool:
    """Whether a file holds the model with this digest, which is found without loading it."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return bool(digest) and hashlib.file_digest(file, "sha256").hexdigest().startswith(digest)
    return False


@own_errors()
def _content_of(path: Path, digest: str) -> bytes:
    content = path.read_bytes()
    if digest_of(content) != digest:
        raise ModelError(f"{path} changed while it was being installed; try again")
    return content


def model_in_use(config: Config) -> Path:
    """Give the file of the model that the service runs, or would start with."""
    catalog = ModelCatalog(config.state)
    roles = catalog.read()
    return catalog.path(roles.live) if roles.live and roles.file == configured_file(config) else config.model


def configured_file(config: Config) -> str:
    """Give the configured model's path in the form that the catalog keeps."""
    return os.path.normpath(config.model)
