"""S3 as s3fs reads it, set up by the usual AWS settings, with failures that name their cause."""

import errno
from typing import Any
from urllib.parse import urlsplit

import s3fs
from botocore import exceptions as boto
from fsspec.asyn import sync_wrapper

from millsight.errors import StorageError

_KEY = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict")


class S3(s3fs.S3FileSystem):  # type: ignore[misc]
    retries = 2
    """Of s3fs's, each of which is botocore's ``AWS_MAX_ATTEMPTS``."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options | {"use_listings_cache": False})

    def __reduce__(self) -> tuple[type["S3"], tuple[()]]:
        """Ray Tune pickles its filesystem into storage, so no option goes with it: one may be a key."""
        return S3, ()

    def mkdir(self, *_: object, **__: object) -> None:
        """S3 has no folders, and a bucket is the user's to make."""

    async def _cat_file(self, *arguments: Any, **options: Any) -> Any:
        """In one request. Otherwise s3fs first asks for the size, which doubles the wait for a small object."""
        return await super()._cat_file(*arguments, **options | {"max_concurrency": 1})

    async def _call_s3(self, method: str, *options: Any, **request: Any) -> Any:
        try:
            return await super()._call_s3(method, *options, **request)
        except (OSError, ValueError, boto.BotoCoreError) as error:
            url = f"s3://{request.get('Bucket')}/{request.get('Key') or request.get('Prefix', '')}".rstrip("/")
            code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
            if "IfNoneMatch" in request and code in _LOST_RACE:
                raise FileExistsError(errno.EEXIST, "File exists", url) from error
            if isinstance(error, FileNotFoundError) and code != "NoSuchBucket":
                raise FileNotFoundError(errno.ENOENT, "No such file or directory", url) from error
            raise StorageError(self._explain(error, code, url)) from error

    call_s3 = sync_wrapper(_call_s3)

    def _explain(self, error: Exception, code: str | None, url: str) -> str:
        server = urlsplit(self._s3.meta.endpoint_url).netloc.rpartition("@")[2] if self._s3 else "S3"
        if isinstance(error, boto.NoCredentialsError | boto.PartialCredentialsError):
            return f"There is no AWS key for {url}. Set {_KEY}, or give the machine a profile or a role."
        if str(error).startswith("Invalid endpoint"):
            return "AWS_ENDPOINT_URL is not a URL. Write it as https://HOST:PORT."
        if isinstance(error, PermissionError):
            return f"{server} refused the key for {url}. Check {_KEY}, and that the key may read and write there."
        if code == "NoSuchBucket":
            return f"{server} has no bucket {urlsplit(url).netloc}. Create it, or correct the URL."
        if isinstance(error, boto.ParamValidationError):
            return f"{url} is not a valid S3 URL. Write s3://BUCKET/FOLDER."
        if isinstance(error, boto.SSLError):
            return f"There is no trusted connection to {server}. Check AWS_ENDPOINT_URL, or set AWS_CA_BUNDLE."
        if isinstance(error, boto.ConnectionError | boto.HTTPClientError | ConnectionError | TimeoutError):
            return f"Cannot reach {server} for {url}. Check AWS_ENDPOINT_URL and the network; a rerun resumes."
        if code == "PreconditionFailed":
            return f"{url} changed while it was read. Run the command again."
        if code in ("InternalError", "500"):
            return f"{server} failed on {url}, as when it is full or starting. Check it; a rerun resumes."
        return f"{server} failed on {url}: {getattr(error, 'strerror', None) or error}"
