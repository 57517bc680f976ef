"""The data folder, and the secret key that is generated in it on first use."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from rulings.base.errors import Refused


def find_home() -> Path:
    home = Path(os.environ.get("LOOPCOURT_HOME") or user_data_path("loopcourt")).expanduser().resolve()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    (home / "tools").mkdir(exist_ok=True)
    return home


def secret_key(home: Path) -> str:
    path = home / "secret-key"
    if not path.exists():
        # Linking a finished file into place means that processes starting together all read the same whole key.
        with tempfile.NamedTemporaryFile("w", dir=home) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            os.link(draft.name, path)
    return path.read_text().strip()


def unusable_home(error: OSError) -> Refused:
    return Refused(
        f"The data folder cannot be used: {error.strerror}: {error.filename}.",
        "Set LOOPCOURT_HOME to a folder that you can write to.",
    )
