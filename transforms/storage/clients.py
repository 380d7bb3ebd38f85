"""fsspec's clients for S3 and Cloud Storage, set up from Beam's pipeline options."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from ..errors import UserError
from ..libraries import require_extra

_EXTRAS = {"s3://": ("aws", "s3fs"), "gs://": ("gcp", "gcsfs")}
_CLOUD_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def check_installed(path: str) -> None:
    """Refuse a URL whose client is not installed."""
    for start, (extra, module) in _EXTRAS.items():
        if path.startswith(start):
            require_extra(start, extra, module)


def _s3(options: Mapping[str, Any], **settings: Any) -> Any:
    from s3fs import S3FileSystem

    arguments = {}
    if own := {name: value for name, value in options.items() if name.startswith(("s3_", "aws_"))}:
        from apache_beam.io.aws.clients.client_options import get_client_kwargs
        from apache_beam.options.pipeline_options import S3Options

        arguments = get_client_kwargs(own, S3Options) | {"api_version": own.get("s3_api_version")}
    # Many S3-compatible servers know none of the checksums that the client would add unasked.
    config = {"max_pool_connections": 32, "request_checksum_calculation": "when_required"}
    given = {name: value for name, value in arguments.items() if value is not None}
    system = S3FileSystem(client_kwargs=given, config_kwargs=config, max_concurrency=1, **settings)
    try:
        system.connect()
    except ValueError:  # its message quotes the option
        raise UserError("an S3 option is malformed; an endpoint looks like https://host:9000") from None
    return system


def _gcs(options: Mapping[str, Any], **settings: Any) -> Any:
    from gcsfs.core import GCSFileSystem  # the package's default class also opens a gRPC channel to Google

    is_anonymous = os.environ.get("STORAGE_EMULATOR_HOST") or options.get("no_auth")
    return GCSFileSystem(token="anon" if is_anonymous else _impersonated(options), **settings)


def _impersonated(options: Mapping[str, Any]) -> Any:
    """The credentials of `impersonate_service_account`, which may be a chain; None for the default ones."""
    if not (accounts := options.get("impersonate_service_account")):
        return None
    import google.auth.impersonated_credentials

    *delegates, account = accounts.split(",")
    own, _ = google.auth.default([_CLOUD_SCOPE])
    return google.auth.impersonated_credentials.Credentials(own, account, [_CLOUD_SCOPE], delegates)


CLIENTS: dict[str, Callable[..., Any]] = {"s3": _s3, "gs": _gcs}
