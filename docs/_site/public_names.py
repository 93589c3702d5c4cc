"""Keep the API reference complete, and its signatures true."""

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


def hide_pytorchs_constructor(
    app: Sphinx, kind: str, name: str, value: object, *details: object
) -> tuple[str, None] | None:
    """Show no signature for a layer whose constructor is PyTorch's, which is only a mock here."""
    if kind != "class" or not name.startswith("numba_pool.torch."):
        return None
    is_ours = value.__init__.__module__.startswith("numba_pool")
    return None if is_ours else ("(...)", None)


def setup(app: Sphinx) -> ExtensionMetadata:
    import_without_pytorch()
    app.connect("env-check-consistency", warn_of_missing_entries)
    app.connect("autodoc-process-signature", hide_pytorchs_constructor, priority=100)
    return {"parallel_read_safe": True}
