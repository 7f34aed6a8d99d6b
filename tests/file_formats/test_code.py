import sys

import pytest

from glie import GlieError, make
from glie.io.module_loader import load_object

MODULE_SOURCE = """
import dataclasses, numba
from glie_test_sibling import SIZE
print("hello")

@dataclasses.dataclass
class Shop:
    size: "int" = SIZE

@numba.njit(cache=True)
def double(x):
    return 2 * x

if __name__ == "__main__":
    raise SystemExit
"""


@pytest.fixture(autouse=True)
def _isolate_sys_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())


def test_file_is_loaded_as_a_module(write_file, capsys):
    path = write_file(MODULE_SOURCE, "random.py")
    path.with_name("glie_test_sibling.py").write_text("SIZE = 3")
    shop_class = load_object(f"{path}:Shop")
    assert load_object(f"{path}:double")(shop_class().size) == 6
    assert sys.modules[shop_class.__module__].Shop is shop_class
    assert capsys.readouterr() == ("", "hello\n")


def test_edited_file_is_reloaded(write_file):
    path = write_file("x = 1", "p.py")
    assert load_object(f"{path}:x") == 1
    path.write_text("x = 2")
    assert load_object(f"{path}:x") == 2


@pytest.mark.parametrize(
    ("code", "name", "message"),
    [
        ("def f():\n    1 / 0\nf()", ":x", r"p\.py, line 2: ZeroDivisionError.*\n    1 / 0"),
        ("x = 1\ny = (", ":x", "line 2: SyntaxError"),
        ("import glie\nglie.grid('..G')", ":x", "line 2: grid: the map has no start"),
        ("raise SystemExit", ":x", "line 1: the file exits"),
        ("world = 1", ":wrold", 'Did you mean "world"'),
        ("world = 1", "", "specify which object"),
    ],
)
def test_errors_show_the_line(write_file, code, name, message):
    with pytest.raises(GlieError, match=message):
        load_object(f"{write_file(code, 'p.py')}{name}")


def test_error_in_a_world_factory_names_the_line(write_file):
    path = write_file("def world():\n    return {}[3]\n", "maker.py")
    with pytest.raises(GlieError, match=r"maker\.py, line 2: KeyError: 3"):
        make(f"{path}:world")
