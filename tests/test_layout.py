import ast

import pytest
from support import ROOT

MAY_IMPORT = {"core": [], "cluster": ["core"], "sweep": ["core", "cluster"], "dashboard": ["core", "sweep"]}


def imports(folder):
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((prefix + alias.name).split(".") for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_go_one_way_and_only_cluster_touches_ray(folder):
    found = list(imports(folder))
    assert {name[1] for name in found if name[0] == "segsweep"} <= {folder, *MAY_IMPORT[folder]}
    assert any(name[0] == "ray" for name in found) == (folder == "cluster")
