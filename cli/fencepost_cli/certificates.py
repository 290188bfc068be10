"""`fencepost cert ...`"""

import time
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fencepost import InvalidRequest, admin
from fencepost_cli.members import Dir
from fencepost_cli.terminal import ClusterDir, ConfigFile, Timeout, asynchronous, duration, say
from fencepost_service.authority import LEAF_LIFE
from fencepost_service.provision.cluster_folder import (
    REVOCATIONS,
    SHARED,
    ClusterFolder,
    check_life,
    read_authority,
)

app = typer.Typer(name="cert", help="Issue, renew and revoke certificates.")

RELOAD_S = 2.0
"""Long enough for a running voter to notice new files."""
LIFE_S = int(LEAF_LIFE.total_seconds())

ValidFor = Annotated[float, duration("The life of each new certificate.")]


class CallerRole(StrEnum):
    CLIENT = "client"
    READER = "reader"
    RECONCILER = "reconciler"
    ADMIN = "admin"


class RotationStep(StrEnum):
    TRUST = "trust"
    REISSUE = "reissue"
    WITHDRAW = "withdraw"


@app.command()
def issue(
    folder: ClusterDir,
    name: str,
    role: Annotated[CallerRole, typer.Option(case_sensitive=False)] = CallerRole.CLIENT,
    tenant: Annotated[str, typer.Option(help="Not used for an admin.")] = "default",
    valid_for: ValidFor = LIFE_S,
) -> None:
    """Write DIR/NAME.toml, and its certificate in DIR/NAME/."""
    file = ClusterFolder(folder).issue_caller(name, role, tenant, life_of(valid_for))
    say(f"Wrote {file}. It goes with the folder {folder / name}.")


@app.command()
def renew(
    folder: ClusterDir,
    names: Annotated[list[str] | None, typer.Argument(help="[default: all]")] = None,
    valid_for: ValidFor = LIFE_S,
) -> None:
    """Replace keys and certificates. Running voters and clients pick them up."""
    renewed = ClusterFolder(folder).renew(names or [], life_of(valid_for))
    say(f"Renewed {', '.join(renewed)}. Copy each one's .pem files to wherever it runs.")


@app.command("rotate-ca")
def rotate_ca(
    folder: ClusterDir,
    step: Annotated[
        RotationStep | None,
        typer.Option(case_sensitive=False, help="Only this one, to copy files out in between."),
    ] = None,
    ca_cert: Annotated[Path | None, typer.Option(help="Your own CA, then its chain.")] = None,
    ca_key: Annotated[Path | None, typer.Option(help="That CA's key.")] = None,
    valid_for: ValidFor = LIFE_S,
) -> None:
    """Move to a new CA: trust it, reissue every certificate, and withdraw the old one."""
    if (ca_cert or ca_key) and step not in (None, RotationStep.TRUST):
        raise InvalidRequest("--ca-cert and --ca-key go with `--step trust` only")
    check_life(life_of(valid_for))
    cluster, own = ClusterFolder(folder), read_authority(ca_cert, ca_key)
    for each in [step] if step else RotationStep:
        if each is RotationStep.TRUST:
            cluster.trust_next_authority(own)
            say("Both authorities are trusted.")
        elif each is RotationStep.REISSUE:
            cluster.switch_authority(life_of(valid_for))
            say("Every certificate is from the new authority.")
        else:
            cluster.withdraw_old_authorities()
            say("The old authority is withdrawn.")
        if not step:
            time.sleep(RELOAD_S)


@app.command()
@asynchronous
async def revoke(config: ConfigFile, name: str, folder: Dir = None, timeout: Timeout = 10) -> None:
    """Refuse every certificate with this name for good, and close its lanes."""
    async with admin.connect(config, timeout) as cluster:
        await cluster.revoke(name)
    say(f"Revoked {name}. Give its successor another name.")
    files = ClusterFolder(folder or config.parent)
    if folder or files.has_authority():
        files.record_revocation(name)
    if files.is_shared:
        with files.editing(SHARED) as settings:
            settings["revoked"] = sorted({*settings.get("revoked", ()), name})
        say(f"Added it to `revoked` in {files.file_of(SHARED)}. Give each voter that file.")
    elif not (folder or files.has_authority()):
        say(
            "So that a restore keeps this, add the name to `revoked` in the voters' shared file,"
            f" or to {REVOCATIONS} beside the admin's file."
        )


def life_of(seconds: float) -> timedelta:
    return timedelta(seconds=min(seconds, 1e10))
