"""What can go wrong with services, beyond the errors that all commands share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from sgetools.core.errors import SgeToolsError, how_to_install


class ServiceError(SgeToolsError):
    """Services are not set up on this host, or one did not do as it was told."""


class StoreUnreachableError(ServiceError):
    """etcd did not answer, or has no majority. A change may still take effect."""


@contextmanager
def missing_extra() -> Iterator[None]:
    """Around the import of a library that only services need."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ServiceError(f"services need {error.name}: {how_to_install('services')}") from None
