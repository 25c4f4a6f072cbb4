"""The ranges in pyproject.toml, the lock beside it, and what messages say of extras."""

import re
import shlex
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rl.core.extras import how_to_install

ROOT = Path(__file__).resolve().parents[1]
PYPROJECT = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
PROJECT = tomllib.loads(PYPROJECT)["project"]


def test_the_lock_has_only_versions_and_one_in_each_range():
    locked = {}
    for line in (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            assert re.fullmatch(r"[a-z0-9.-]+[=<]=[0-9a-z.]+", line)
            name, version = re.split("[=<]=", line)
            locked[canonicalize_name(name)] = version
    for lines in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()):
        for each in map(Requirement, lines):
            if each.name not in ("rlvr-lab", "vllm"):
                assert locked[canonicalize_name(each.name)] in each.specifier, each


def test_each_cap_has_its_reason_beside_it():
    capped = re.findall(r'.*"[\w-]+(?:>=[\d.]+,)?(?:<|==|~=).*', PYPROJECT)
    assert any('"trl' in line for line in capped)
    assert [line for line in capped if "  # " not in line] == []


def test_the_citation_is_of_this_version():
    assert f"\nversion: {PROJECT['version']}\n" in (ROOT / "CITATION.cff").read_text("utf-8")


def test_an_extra_goes_into_the_environment_that_is_running(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.prefix", str(ROOT / ".venv"))
    assert how_to_install("serve") == f"Run `{shlex.quote(f'{ROOT}/scripts/install')} serve`"
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    assert how_to_install("serve") == "Run `pip install '.[serve]'` in a checkout of rlvr-lab"
