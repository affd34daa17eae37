import ast
import subprocess
import sys
from pathlib import Path

import sccs_ext

PACKAGE = Path(sccs_ext.__file__).parent
MAY_IMPORT = {
    "_core": set(),
    "_data": {"_core", "_warnings"},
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


def test_imports_point_one_way():
    for part, allowed in MAY_IMPORT.items():
        for path in (PACKAGE / part).glob("*.py"):
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.ImportFrom | ast.Import):
                    names = [node.module] if getattr(node, "module", None) else [alias.name for alias in node.names]
                    tops = {name.split(".")[0] for name in names}
                    assert getattr(node, "level", 0) != 2 or tops <= allowed, path
                    assert part != "_core" or not tops & {"anndata", "scanpy", "matplotlib", "seaborn"}, path
