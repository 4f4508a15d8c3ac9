"""Lets kernels call methods on chosen NamedTuple classes.

numba gives all NamedTuples the same type class. Its public `overload_method` would therefore add a
method to every NamedTuple in the process, and hide any field of that name in the user's own code.
This file uses numba's typing templates instead, to answer for the chosen classes alone.
"""

from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import infer_getattr, lower_builtin

_METHODS: dict[tuple[type, str], Callable[..., Any]] = {}


def bind(cls: type, name: str, method: Callable[..., Any]) -> None:
    """Compile `instance.name(...)` as `method(instance, ...)`. The method must be a kernel."""
    _METHODS[cls, name] = method

    def emit_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = context.typing_context.resolve_value_type(method)
        typed = function.get_call_type(context.typing_context, signature.args, {})
        call = context.get_function(function, typed)
        context.add_linking_libs(getattr(call, "libs", ()))
        return call(builder, arguments)

    lower_builtin((cls, name), types.VarArg(types.Any))(emit_call)


@infer_getattr
class _MethodLookup(AttributeTemplate):  # type: ignore[misc]
    """numba asks this for the type of any NamedTuple attribute that is not a field."""

    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        method = _METHODS.get((owner.instance_class, name))
        if method is None:
            return None
        function = self.context.resolve_value_type(method)

        class MethodCall(AbstractTemplate):  # type: ignore[misc]
            key = (owner.instance_class, name)

            def generic(self, arguments: Any, keywords: Any) -> Any:
                typed = function.get_call_type(self.context, (owner, *arguments), keywords)
                return typed.as_method()

        return types.BoundFunction(MethodCall, owner)
