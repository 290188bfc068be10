"""A CA is tried before anything depends on it."""

import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

import fencepost as fp
from fencepost_files.pem import KeyPair
from fencepost_service.authority import LEAF_LIFE
from fencepost_service.provision.cluster_folder import ClusterFolder
from tests.forking import run_here
from tests.support import create, run

DAY = timedelta(days=1)
CORPORATE = x509.Name.from_rfc4514_string("CN=corporate")
ONLY_EXAMPLE = x509.NameConstraints([x509.DNSName("example.net")], None)
SIGNS_NO_CERTIFICATES = x509.KeyUsage(True, *[False] * 8)


def own_ca(subject=CORPORATE, curve=ec.SECP256R1, starts=-DAY, ends=DAY, extension=None):
    key, now = ec.generate_private_key(curve()), datetime.now(UTC)
    builder = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now + starts)
        .not_valid_after(now + ends)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.SubjectKeyIdentifier(os.urandom(8)), critical=False)
    )
    if extension:
        builder = builder.add_extension(extension, critical=True)
    return KeyPair([builder.sign(key, hashes.SHA256())], key)


def flags_for(ca, folder):
    (folder / "ca.crt").write_bytes(ca.certificate_pem())
    (folder / "ca.key").write_bytes(ca.key_pem())
    return ["--ca-cert", str(folder / "ca.crt"), "--ca-key", str(folder / "ca.key")]


def pems(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.pem")}


def sign_again(files, **changes):
    """Makes every certificate as release 1 did, with no key identifiers."""
    signer = files.read_pair("ca").key
    for name in ("ca", *files.identities()):
        pair = files.read_pair(name)
        old = pair.chain[0]
        ends = changes.get(name, old.not_valid_after_utc)
        builder = (
            x509.CertificateBuilder(old.issuer, old.subject, old.public_key(), old.serial_number)
            .not_valid_before(old.not_valid_before_utc)
            .not_valid_after(ends)
        )
        for each in old.extensions:
            if not isinstance(each.value, x509.SubjectKeyIdentifier | x509.AuthorityKeyIdentifier):
                builder = builder.add_extension(each.value, each.critical)
        files.write_pair(name, KeyPair([builder.sign(signer, hashes.SHA256())], pair.key))
    files.trust(files.read_pair("ca").certificate_pem())


async def serves(cluster):
    cluster.start()
    async with fp.connect(cluster.client_file, timeout=20) as client:
        await client.transition(create("k"))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
async def test_our_certificates_pass_a_strict_check(found):
    folder = found("--voters", 1).folder
    strictly = ("openssl", "verify", "-x509_strict", "-CAfile", folder / "ca/trusted.pem")
    await run(*strictly, *folder.glob("*/cert.pem"))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"starts": -2 * DAY, "ends": -DAY}, "expired on"),
        ({"starts": DAY, "ends": 2 * DAY}, "not valid until"),
        ({"curve": ec.SECP256K1}, "P-256, P-384 or RSA"),
        ({"curve": ec.BrainpoolP256R1}, "P-256, P-384 or RSA"),
        ({"extension": ONLY_EXAMPLE}, "name constraints"),
        ({"extension": SIGNS_NO_CERTIFICATES}, "trial handshake"),
    ],
)
def test_a_ca_that_would_not_work_is_refused_with_nothing_written(found, tmp_path, fault, cause):
    flags, folder = flags_for(own_ca(**fault), tmp_path), found("--voters", 1).folder
    before = pems(folder)
    for command in (["init", str(tmp_path / "new")], ["cert", "rotate-ca", str(folder)]):
        with pytest.raises(fp.InvalidRequest, match=cause):
            run_here([*command, *flags])
    assert pems(folder) == before and not (tmp_path / "new").exists()


async def test_a_ca_with_the_old_ones_subject_works_while_both_are_trusted(found, tmp_path):
    cluster = found("--voters", 1, *flags_for(own_ca(), tmp_path))
    files = ClusterFolder(cluster.folder)
    old_client = files.read_pair("client")
    files.trust_next_authority(own_ca())
    files.switch_authority(LEAF_LIFE)
    files.write_pair("client", old_client)  # not copied out yet
    await serves(cluster)


def test_without_key_identifiers_a_ca_with_the_old_ones_subject_is_refused(found):
    files = ClusterFolder(found("--voters", 1).folder)
    sign_again(files)
    before = pems(files.path)
    with pytest.raises(fp.InvalidRequest, match="subject differs"):
        files.trust_next_authority(own_ca(files.read_pair("ca").chain[0].subject))
    assert pems(files.path) == before


async def test_a_folder_without_key_identifiers_renews_and_rotates(found):
    cluster = found("--voters", 1)
    files = ClusterFolder(cluster.folder)
    sign_again(files)
    files.renew(["client"], LEAF_LIFE)
    renewed = files.read_pair("client")
    files.trust_next_authority(None)
    files.switch_authority(LEAF_LIFE)
    files.write_pair("client", renewed)
    await serves(cluster)


def test_an_expired_ca_renews_nothing_and_can_be_rotated(found):
    files = ClusterFolder(found("--voters", 1).folder)
    sign_again(files, ca=datetime.now(UTC) - timedelta(minutes=1))
    with pytest.raises(fp.InvalidRequest, match=r"expired.*rotate-ca"):
        files.renew([], LEAF_LIFE)
    files.trust_next_authority(None)
    files.switch_authority(LEAF_LIFE)
    files.withdraw_old_authorities()
