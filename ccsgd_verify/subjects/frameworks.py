"""PyTorch and JAX are optional, and neither is imported until it is asked for."""

from importlib import import_module


def require_framework(module: str, title: str) -> None:
    """Raises an ImportError that says what to install, if the framework is missing."""
    try:
        import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'This needs {title}. Run `pip install {module}`, or `pip install ".[{module}]"` in a clone of '
            "ccsgd_verify.",
            name=error.name,
        ) from error
