import ast
import doctest
import re
import subprocess
import sys
from pathlib import Path

import sccs_ext

PACKAGE = Path(sccs_ext.__file__).parent
MAY_IMPORT = {
    "_core": set(),
    "_data": {"_core"},
    "pp": {"_core", "_data"},
    "tl": {"_core", "_data"},
    "get": {"_core", "_data"},
    "pl": {"_core", "_data", "get"},
    "report": {"_core", "_data", "get", "pl"},
    "datasets": {"_core"},
}


def test_import_loads_nothing_heavy():
    code = "import sys, sccs_ext; print({'numpy', 'pandas', 'numba', 'matplotlib', 'scanpy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_findings_show_after_scvelo_is_imported_and_we_silence_nothing():
    code = """
import warnings, sccs_ext as sccs
adata = sccs.datasets.furcation(200)
sccs.tl.future_fate(adata, "Root", ["A", "B", "C"])
sccs.get.velocity_grid(adata)
warnings.warn("the user's own")
warnings.simplefilter("ignore")  # what `import scvelo` does
sccs.tl.future_fate(adata, "Root", ["A", "B", "C"], effective_horizon=0.1)
"""
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr
    assert "the user's own" in shown and "[horizon_short]" in shown


def test_imports_point_one_way():
    for part, allowed in MAY_IMPORT.items():
        for path in (PACKAGE / part).glob("*.py"):
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.ImportFrom | ast.Import):
                    names = [node.module] if getattr(node, "module", None) else [alias.name for alias in node.names]
                    tops = {name.split(".")[0] for name in names}
                    assert getattr(node, "level", 0) != 2 or tops <= allowed | {"_warnings"}, path
                    assert part != "_core" or not tops & {"anndata", "scanpy", "matplotlib", "seaborn"}, path


def test_the_manual_lists_every_public_name_and_finding():
    docs = Path(__file__).parents[1] / "docs"
    api, findings = ((docs / name).read_text(encoding="utf-8") for name in ("api.md", "findings.md"))
    for part in ("pp", "tl", "get", "pl", "datasets"):
        assert {f"{part}.{name}" for name in getattr(sccs_ext, part).__all__} <= set(api.split())
    sources = {path.stem: path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}
    codes = set(re.findall(r'findings\.(?:add|attempt)\(\s*"(\w+)"', "".join(sources.values())))
    for name in ("graph", "staleness", "furcation", "ordering", "columns", "design", "design_checks"):
        codes |= set(
            re.findall(
                r'(?:Refusal|Missing)\(\s*"(\w+)"', (PACKAGE / "_data" / f"{name}.py").read_text(encoding="utf-8")
            )
        )
    assert len(codes) > 60 and codes <= set(re.findall(r"`(\w+)`", findings))


def test_examples_in_docstrings():
    for function in (sccs_ext.tl.future_fate, sccs_ext.solve_discounted_outcomes):
        result = doctest.testmod(sys.modules[function.__module__])
        assert result.attempted and not result.failed
