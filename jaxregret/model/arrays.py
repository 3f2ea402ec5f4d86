"""The kinds of array that annotations tell apart."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from numpy.typing import NDArray


class SupportsArray(Protocol):
    """A JAX or NumPy array, or a data frame's column."""

    def __array__(self) -> NDArray[Any]: ...


_Numbers: TypeAlias = float | SupportsArray
# What users may pass for numbers. A recursive type would let text through, as a sequence of itself.
ArrayLike: TypeAlias = _Numbers | Sequence[_Numbers | Sequence[_Numbers]]
HostArray: TypeAlias = NDArray[Any]
# For plain arithmetic that serves NumPy and JAX alike, which share no type.
AnyArray: TypeAlias = Any

# What a record holds: JAX arrays from the core, NumPy's from the host, and anything from users.
if TYPE_CHECKING:
    import typing_extensions

    Leaf = typing_extensions.TypeVar("Leaf", bound=ArrayLike, default=Any, covariant=True)
else:
    Leaf = TypeVar("Leaf")
