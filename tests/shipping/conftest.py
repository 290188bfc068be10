"""The release's source, and images on a base that is built here, so that nothing is pulled."""

import os
import shutil
import subprocess
import sys
import uuid
from functools import cache, partial
from pathlib import Path

import pytest

from tests.shipping.releases import RELEASE, Release
from tests.support import ROOT

call = partial(subprocess.run, check=True)


def source_of(commit, folder):
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    call(["tar", "-x", "-C", folder], input=archive)
    return folder


@pytest.fixture(scope="session")
def released_source(tmp_path_factory):
    return source_of(RELEASE, tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """Gives an environment with a commit in it: FENCEPOST_RELEASES/COMMIT/venv, or a new one."""

    @cache
    def install(commit):
        if installed := os.environ.get("FENCEPOST_RELEASES"):
            return Release(Path(installed, commit, "venv"))
        venv, source = tmp_path_factory.mktemp("venv"), tmp_path_factory.mktemp("source")
        call([sys.executable, "-m", "venv", venv])
        pip = (venv / "bin/pip", "install", "--quiet", "--no-compile")
        call([*pip, "--constraint", source / "constraints.txt", source_of(commit, source)])
        return Release(venv)

    return install


@pytest.fixture
def release(install):
    return install(RELEASE)


@pytest.fixture(scope="session")
def base_image(tmp_path_factory):
    """Debian with Python. Making it needs root."""
    folder, name = tmp_path_factory.mktemp("base"), f"fencepost-base-{uuid.uuid4().hex[:8]}"
    packages = "--include=python3,python3-venv"
    call(["debootstrap", "--variant=minbase", packages, "bookworm", folder / "system"])
    call(["tar", "-C", folder / "system", "-cf", folder / "base.tar", "."])
    call(["docker", "import", folder / "base.tar", name])
    shutil.rmtree(folder)
    yield name
    subprocess.run(["docker", "rmi", name])


def with_wheels(source):
    pip, wheels = (sys.executable, "-m", "pip", "--quiet"), source / "deploy/wheels"
    pinned = ("--constraint", source / "constraints.txt")
    has_no_wheel = ("--use-pep517", "--no-deps", "pysyncobj")
    call([*pip, "wheel", *pinned, "--wheel-dir", wheels, *has_no_wheel])
    for_base = ("--python-version", "3.11", "--only-binary", ":all:", "--find-links", wheels)
    call([*pip, "download", *pinned, *for_base, "--dest", wheels, "hatchling", source])
    return source


@pytest.fixture(scope="session")
def context(tmp_path_factory):
    """A copy of this checkout that builds without an index."""
    source = tmp_path_factory.mktemp("context") / "source"
    ignored = shutil.ignore_patterns(".venv*", ".git", ".*_cache", "target")
    return with_wheels(shutil.copytree(ROOT, source, ignore=ignored))


@pytest.fixture(scope="session")
def released_context(released_source, tmp_path_factory):
    return with_wheels(shutil.copytree(released_source, tmp_path_factory.mktemp("old") / "source"))


def built(base_image, context):
    name = f"fencepost-{uuid.uuid4().hex[:8]}"
    arguments = ("--build-arg", f"BASE={base_image}", "--build-arg", "PIP_NO_INDEX=1")
    call(["docker", "build", "-f", "deploy/Dockerfile", *arguments, "-t", name, "."], cwd=context)
    yield name
    subprocess.run(["docker", "rmi", name])


@pytest.fixture(scope="session")
def image(base_image, context):
    yield from built(base_image, context)


@pytest.fixture(scope="session")
def released_image(base_image, released_context):
    yield from built(base_image, released_context)
