"""Showing a model's fields as a function's keywords, in `help` and in notebooks."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def keywords_of(*models: type) -> Callable[[Function], Function]:
    """List the models' fields in a function's signature, in place of its `**` parameter. It checks nothing."""

    def with_keywords(function: Function) -> Function:
        signature = inspect.signature(function)
        own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
        named = {parameter.name for parameter in own}
        # A field's annotation is its type once it is parsed, which is not what a caller may pass.
        fields = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
            for model in models
            for name, field in inspect.signature(model).parameters.items()
            if name not in named
        ]
        function.__signature__ = signature.replace(parameters=[*own, *fields])  # type: ignore[attr-defined]
        return function

    return with_keywords
