"""The private names of numba and SciPy that `streamer.compile` relies on are still there."""

import inspect
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core import caching, codegen, compiler, serialize
from numba.core.cpu import CPUTargetOptions
from numba.core.registry import cpu_target
from numba.core.typing import templates
from scipy import special
from scipy.special import cython_special

from streamer.compile.borrowing import borrow
from streamer.compile.jit import OPTIONS, methods

LIBRARY = codegen.JITCodeLibrary(cpu_target.target_context.codegen(), "probe")
RELIED_ON = {
    "jit.py": [(CPUTargetOptions, "_nrt")],
    "linking.py": [
        (LIBRARY, "_optimize_final_module"),
        (LIBRARY, "_finalize_final_module"),
        (LIBRARY, "_final_module"),
        (LIBRARY, "_finalized"),
        (LIBRARY, "get_pointer_to_function"),
        (LIBRARY, "enable_object_caching"),
        (LIBRARY.codegen, "set_env"),
    ],
    "cache.py": [
        (numba.njit(lambda: None), "_cache"),
        (caching.NullCache, "load_overload"),
        (caching.NullCache, "save_overload"),
        (compiler.CompileResult, "_reduce"),
        (compiler.CompileResult, "_rebuild"),
        (codegen.JITCodeLibrary, "has_dynamic_globals"),
        (LIBRARY.codegen, "magic_tuple"),
        (serialize, "dumps"),
    ],
    "binding.py": [
        (templates.AttributeTemplate, "generic_resolve"),
        (templates.Signature, "as_method"),
        (cpu_target.target_context, "add_linking_libs"),
    ],
    "borrowing.py": [(cython_special, "__pyx_capi__")],
}


@pytest.mark.parametrize("file", RELIED_ON)
def test_private_names_exist(file):
    missing = [
        f"{name} of {owner!r}" for owner, name in RELIED_ON[file] if not hasattr(owner, name)
    ]
    assert not missing, f"streamer/compile/{file} needs {missing}, which this version lacks."


def test_the_compiler_takes_its_library_third():
    parameters = list(inspect.signature(compiler.Compiler).parameters)
    assert parameters[2] == "library", "streamer/compile/linking.py passes its own library there."


@pytest.mark.parametrize("name", ["gammainc", "gammaincc", "stdtr", "stdtrit"])
def test_a_borrowed_function_equals_scipys(name):
    function = borrow(name)
    compiled = numba.njit(**OPTIONS)(lambda first, second: function(first, second))
    assert compiled(3.5, 0.3) == function(3.5, 0.3) == getattr(special, name)(3.5, 0.3)


def test_a_function_of_another_signature_is_refused():
    with pytest.raises(ImportError, match="does not export ndtri"):
        borrow("ndtri")


@methods
class Scaled(NamedTuple):
    factor: float

    def points(self, value):
        return self.factor * value


@methods
class Shifted(NamedTuple):
    offsets: np.ndarray

    def points(self, value, index):
        return value + self.offsets[index]


class Cloud(NamedTuple):
    points: float

    def learn(self):
        return 1.0


def test_classes_can_share_the_name_of_a_method():
    both = numba.njit(lambda scaled, shifted: scaled.points(2.0) + shifted.points(2.0, 1))
    assert both(Scaled(3.0), Shifted(np.array([10.0, 20.0]))) == 28


def test_other_named_tuples_keep_their_fields_and_gain_no_methods():
    import streamer.models.catalogue  # noqa: F401  (Every model has `points` and `learn`.)

    assert numba.njit(lambda cloud: cloud.points)(Cloud(4.0)) == 4
    with pytest.raises(numba.TypingError, match="Unknown attribute 'learn'"):
        numba.njit(lambda cloud: cloud.learn())(Cloud(4.0))
