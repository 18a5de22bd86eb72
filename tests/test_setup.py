# SPDX-License-Identifier: BSD-3-Clause
"""scripts/setup and configure notice what the machine has, and say what they leave out."""

import os
import shutil
from pathlib import Path

import pytest

from support import ROOT, execute

#: A project that builds in no time. It records its arguments, and installs the file sst-bindir.
CONFIGURE = """#!/bin/sh
printf '%s\\n' "$@" >../../arguments
echo "It will be installed in build/"
printf 'all:\\ninstall:\\n\\tmkdir -p ../lib/orrery; touch ../lib/orrery/sst-bindir\\n' >Makefile
"""


@pytest.fixture
def setup():
    for folder in ("scripts", "m4", "elements", "python", "sst-configs", "build/stamps", "pc"):
        Path(folder).mkdir(parents=True)
    for name in (
        "scripts/packages",
        "pyproject.toml",
        "configure.ac",
        "Makefile.am",
        "Makefile.in",
    ):
        Path(name).touch()
    for stamp, text in {"root": str(Path.cwd()), "packages-run": "", "python-run": ""}.items():
        Path("build/stamps", stamp).write_text(text)
    shutil.copy(ROOT / "scripts/setup", "scripts")
    Path("configure").write_text(CONFIGURE)
    Path("configure").chmod(0o755)

    def run(**variables):
        environment = {**os.environ, "PKG_CONFIG_PATH": "pc", "ORRERY_REGISTER": "0", **variables}
        return execute("scripts/setup", env=environment).stderr

    run()
    assert run() == ""
    return run


def test_a_new_package_leads_to_a_whole_installation(setup):
    Path("pc/new.pc").write_text("Name: new\nDescription: new\nVersion: 1\n")
    assert "configuring" in setup()
    assert Path("build/lib/orrery/sst-bindir").exists()


def test_flags_reach_configure(setup):
    setup(ORRERY_CONFIGURE_FLAGS="--without-mpi CXXFLAGS='-O1 -g'")
    assert Path("arguments").read_text().splitlines()[-2:] == ["--without-mpi", "CXXFLAGS=-O1 -g"]


def test_flags_hold_until_they_are_cleared(setup):
    setup(ORRERY_CONFIGURE_FLAGS="--without-mpi")
    assert setup() == ""
    setup(ORRERY_CONFIGURE_FLAGS="")
    assert "--without-mpi" not in Path("arguments").read_text()


def test_element_libraries_that_come_later_are_noticed(sst, setup):
    def register(folder):
        Path(".sst").mkdir(exist_ok=True)
        Path(".sst/sstsimulator.conf").write_text(f"[SST_MACRO]\nSST_MACRO_LIBDIR={folder}\n")

    home = {"HOME": str(Path.cwd())}
    register(Path.cwd())
    setup(**home)
    Path("libmacro.so").touch()
    assert "configuring" in setup(**home)


def test_an_sst_of_another_version_leaves_the_built_in_engine():
    Path("bin").mkdir()
    for name in ("sst", "sst-config"):
        Path("bin", name).symlink_to(shutil.which("true"))
    environment = {**os.environ, "PATH": f"{Path.cwd()}/bin:{os.environ['PATH']}"}
    refused = execute(ROOT / "configure", "--with-sst-core", env=environment, status=1)
    assert "Orrery needs SST-core 16" in refused.stderr
    printed = execute(ROOT / "configure", "--disable-dependency-tracking", env=environment).stdout
    assert "no, so runs use the built-in engine. Orrery needs SST-core 16" in printed
