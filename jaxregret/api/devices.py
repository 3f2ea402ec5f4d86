"""Whether JAX has a device to run on."""

import os


def why_jax_cannot_start() -> str:
    """Nothing, if it can. Where a GPU is asked for and missing, JAX fails without a word."""
    import jax

    try:
        jax.devices()
    except (AssertionError, RuntimeError) as error:
        wanted = os.environ.get("JAX_PLATFORMS", "")
        return f"JAX has no device with JAX_PLATFORMS={wanted}. Set it to cpu.\n{error}"
    return ""
