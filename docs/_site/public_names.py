"""Keep the API reference complete, and its signatures true."""

import inspect
from importlib import import_module

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.ext.autodoc.mock import mock
from sphinx.util import logging
from sphinx.util.typing import ExtensionMetadata

PUBLIC_MODULES = "numba_pool", "numba_pool.intervals", "numba_pool.torch", "numba_pool.learn"


def import_without_pytorch() -> None:
    """Import numba_pool.torch over a mock, since PyTorch is too large a download for the docs."""
    with mock(["torch"]):
        mock_base = type(import_module("torch").Tensor).__base__
        # Annotations such as `Tensor | None` are evaluated, and Sphinx's mocks lack that operator.
        mock_base.__or__ = mock_base.__ror__ = lambda self, other: self
        import_module("numba_pool.torch")


def warn_of_missing_entries(app: Sphinx, env: BuildEnvironment) -> None:
    entries = env.domains.python_domain.objects
    for module in PUBLIC_MODULES:
        for name in import_module(module).__all__:
            if f"{module}.{name}" not in entries:
                logging.getLogger(__name__).warning("docs/api/ does not list %s.%s", module, name)


def class_signature(
    app: Sphinx, kind: str, name: str, value: type, *details: object
) -> tuple[str, None] | None:
    """Give a class's signature where Sphinx would show a mock's, or a record's private fields."""
    if kind != "class":
        return None
    if name.startswith("numba_pool.learn.") and value.__name__ not in ("Case", "Exercise"):
        return "", None  # only the package makes these
    if not name.startswith("numba_pool.torch."):
        return None
    if not value.__init__.__module__.startswith("numba_pool"):
        return "(...)", None  # its docstring names PyTorch's constructor
    _self, *parameters = inspect.signature(value.__init__).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return str(inspect.Signature(bare)), None


def skip_tuple_field(
    app: Sphinx, kind: str, name: str, value: object, *details: object
) -> bool | None:
    """Leave out the docstring that Python writes for each field of a named tuple."""
    return True if str(value.__doc__).startswith("Alias for field") else None


def setup(app: Sphinx) -> ExtensionMetadata:
    import_without_pytorch()
    app.connect("env-check-consistency", warn_of_missing_entries)
    app.connect("autodoc-process-signature", class_signature, priority=100)
    app.connect("autodoc-skip-member", skip_tuple_field)
    return {"parallel_read_safe": True}
