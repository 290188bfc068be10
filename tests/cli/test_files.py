"""Founding, and mistakes in flags and files."""

import re
import socket
import stat
from functools import partial
from importlib import metadata

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

import fencepost as fp
from fencepost_consensus import engine
from fencepost_files.pem import KeyPair
from fencepost_model.durations import parse_duration
from fencepost_service import config
from fencepost_service.authority import LEAF_LIFE
from fencepost_service.provision import cluster_folder
from fencepost_service.runtime import probes, process
from fencepost_storage.database import StorageError
from tests.support import cli


@pytest.fixture(scope="module")
def folder(shared_cluster):
    return shared_cluster.folder


async def test_init_sizes_history_for_a_rate_and_keeps_keys_private(tmp_path):
    done = await cli(
        "init", tmp_path / "c", "--rate", 5000, "--hosts", "a.example, b.example,10.0.0.3"
    )
    assert "sustains 5,000" in done.out and "b.example: copy" in done.out and "7404" in done.out
    secret = [file for file in tmp_path.rglob("*.*") if b"PRIVATE KEY" in file.read_bytes()]
    assert len(secret) == 6 and {stat.S_IMODE(file.stat().st_mode) for file in secret} == {0o600}
    assert "not empty" in (await cli("init", tmp_path / "c", status=1)).err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--epochs", 1), "epochs is 2 to"),
        (("--epoch-capacity", -1), "negative"),
        (("--retention", "soon"), "not a duration"),
        (("--voters", 200), "1, 3 or 5 voters, not 200"),
        (("--rate", "1e308"), "lower --rate"),
        (("--base-port", 70_000), "not an address"),
        (("--valid-for", 0), "valid for"),
        (("--hosts", "bücher,b,c"), "not an address"),
    ],
)
async def test_a_mistaken_flag_gets_one_line_and_leaves_nothing(tmp_path, flags, cause):
    done = await cli("init", tmp_path / "c", *flags, status=1)
    assert cause in done.err and len(done.err.splitlines()) == 1
    assert not (tmp_path / "c").exists()


def test_a_rotation_keeps_its_order_and_goes_on_after_an_interruption(found, monkeypatch):
    files = cluster_folder.ClusterFolder(found("--voters", 1).folder)
    old, replace_file = files.read_pair("ca"), cluster_folder.replace_file
    trust = partial(files.trust_next_authority, None)
    reissue, withdraw = partial(files.switch_authority, LEAF_LIFE), files.withdraw_old_authorities

    def fail_at_the_client(path, *arguments, **options):
        if path.parent.name == "client":
            raise InterruptedError
        replace_file(path, *arguments, **options)

    def refused(fix, *steps):
        for step in steps:
            with pytest.raises(fp.InvalidRequest, match=fix):
                step()

    def interrupted(step):
        with monkeypatch.context() as patch, pytest.raises(InterruptedError):
            patch.setattr(cluster_folder, "replace_file", fail_at_the_client)
            step()

    refused("give a new one", partial(files.trust_next_authority, old))
    refused("--step trust", reissue, withdraw)
    interrupted(trust)
    refused("--step trust", reissue, withdraw)
    trust()
    refused("--step reissue", withdraw)
    interrupted(reissue)
    refused("--step reissue", withdraw)
    reissue()
    interrupted(withdraw)
    withdraw()
    trusted = {file.read_bytes() for file in files.path.glob("*/ca.pem")}
    assert trusted == {files.read_pair("ca").certificate_pem()} != {old.certificate_pem()}


def test_a_file_as_windows_saves_it_reads_like_a_clean_one(folder, tmp_path):
    clean = folder / "voter-1.toml"
    saved = tmp_path / "voter.toml"
    saved.write_bytes(b"\xef\xbb\xbf" + clean.read_bytes().replace(b"\n", b"  \r\n"))
    assert config.load(saved) == config.load(clean)
    assert parse_duration(" 1H 30 m") == 5400
    saved.write_text(clean.read_text(), "utf-16")
    with pytest.raises(fp.InvalidRequest, match="UTF-8"):
        config.load(saved)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("epochs =", "epohcs =", "epohcs"),
        ("epochs = 8", 'epochs = "8"', "history.epochs"),
        ('"15m"', '"1,5m"', "not a duration"),
        ('"15m"', '"1 5m"', "not a duration"),
        ('"auto"', '"never"', "maintenance"),
        ('listen = "127.0.0.1:', 'listen = "127.0.0.1 ', "not an address"),
        ('listen = "127.0.0.1:', 'listen = "a..b:', "clients.listen: .* not an address"),
        ('metrics = "127.0.0.1:', f'metrics = "{"a" * 64}:', "metrics: .* not an address"),
        ("[tls]", "[tls", "line"),
    ],
)
def test_a_mistyped_setting_is_named(folder, tmp_path, old, new, cause):
    (tmp_path / "voter.toml").write_text((folder / "voter-1.toml").read_text().replace(old, new))
    with pytest.raises(fp.InvalidRequest, match=cause):
        config.load(tmp_path / "voter.toml")


async def test_the_wrong_file_or_role_is_named(folder):
    for arguments, file, cause in (
        (("get", "k"), "absent.toml", "No such file"),
        (("get", "k"), "voter-1.toml", "not a valid client's file"),
        (("verify",), "client.toml", "admin"),
        (("serve", folder / "client.toml"), "", "not a valid voter's file"),
        (("cert", "issue", folder, "../x"), "", "lower-case"),
        (("cert", "issue", folder, "voter-1"), "", "taken"),
        (("cert", "rotate-ca", folder, "--step", "reissue", "--ca-cert", "x"), "", "trust` only"),
    ):
        assert cause in (await cli(*arguments, config=folder / file, status=1)).err


@pytest.mark.parametrize("offset", [0, 1, 2])
async def test_a_port_in_use_is_named(found, offset):
    cluster = found("--voters", 1)
    with socket.create_server(("127.0.0.1", port := cluster.base_port + offset)):
        done = await cli("serve", cluster.folder / "voter-1.toml", status=1)
    assert f"{port}: " in done.err and "in use" in done.err


def test_a_missing_necessity_stops_serve_at_start(folder, monkeypatch):
    monkeypatch.setattr(engine, "VERSION", "0.4.0")
    monkeypatch.setattr(probes, "run", probes.run.__wrapped__)
    with pytest.raises(StorageError, match=r"pysyncobj 0\.4\.0"):
        process.serve(folder / "voter-1.toml")


async def test_the_version_is_printed():
    assert (await cli("--version")).out == f"fencepost {metadata.version('fencepost')}\n"


async def test_too_much_input_is_not_reported_as_the_part_that_was_read(folder):
    done = await cli("put", "k", config=folder / "client.toml", stdin=bytes(3 << 20), status=1)
    assert "standard input has more than 1,048,576 bytes" in done.err


@pytest.mark.parametrize(("name", "use"), [("client", fp.connect), ("voter-1", process.serve)])
def test_a_file_that_is_unnamed_or_huge_is_refused_by_name(found, name, use):
    cluster = found("--voters", 1)
    with (huge := cluster.folder / "backup").open("wb") as file:
        file.truncate(1_048_577)
    with pytest.raises(fp.InvalidRequest, match="backup has more than 1,048,576 bytes"):
        use(huge)
    for key, cause in (("", "empty"), (".", "directory"), ("backup", "more than 1,048,576")):
        with cluster.editing(name) as settings:
            settings["tls"]["key"] = key
        with pytest.raises(fp.InvalidRequest, match=rf"tls\.key in .*{name}\.toml: .*{cause}"):
            use(cluster.folder / f"{name}.toml")


def test_a_client_key_that_grpc_lacks_is_named(found):
    cluster = found("--voters", 1)
    curves = (ec.SECP521R1(), ec.SECP256K1())
    for key in (ed25519.Ed25519PrivateKey.generate(), *map(ec.generate_private_key, curves)):
        (file := cluster.folder / "client/key.pem").write_bytes(KeyPair([], key).key_pem())
        with pytest.raises(fp.InvalidRequest, match=f"{re.escape(str(file))} .* use P-256"):
            fp.connect(cluster.client_file)
