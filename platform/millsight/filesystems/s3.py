"""S3 as s3fs reads it, set up by the usual AWS settings. It rides out an outage, and a failure names its cause.

The retries are made here, and those of botocore and s3fs are turned off. Theirs count tries rather than seconds,
and botocore's end before the body of an answer is read.
"""

import asyncio
import errno
import io
import itertools
import posixpath
import random
import time
import uuid
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlsplit

import s3fs
from botocore import exceptions as boto
from fsspec.asyn import sync_wrapper
from s3fs.core import S3_RETRYABLE_ERRORS

from millsight.errors import StorageError, UsageError
from millsight.filesystems.fences import fences

PATIENCE_S = 30.0
"""How long a failing request is tried again, unless ``AWS_MAX_ATTEMPTS`` gives a number of tries."""
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 2.0

_KEY = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
_WRONG_KEY = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidSecurity", "InvalidToken", "ExpiredToken")
_DENIED = ("AccessDenied", "403")
_NO_ANSWER = (*S3_RETRYABLE_ERRORS, boto.ConnectionError, boto.IncompleteReadError, ConnectionError)
_TRY_AGAIN = (
    "ConditionalRequestConflict",
    "IncompleteBody",
    "OperationAborted",
    "RequestTimeout",
    "SlowDown",
    "XAmzContentSHA256Mismatch",
)
_FAILURES = (OSError, ValueError, boto.BotoCoreError, *_NO_ANSWER)
_ENDS_AN_UPLOAD = ("complete_multipart_upload", "abort_multipart_upload")
_MARK = "millsight-write"
"""The metadata by which a writer knows its own object, when the answer to its write was lost."""

Request = dict[str, Any]


class S3(s3fs.S3FileSystem):  # type: ignore[misc]
    retries = 1

    def __init__(self, **options: Any) -> None:
        config = (options.get("config_kwargs") or {}) | {"retries": {"total_max_attempts": 1}}
        super().__init__(**options | {"use_listings_cache": False, "config_kwargs": config})
        self._one_try_until = self._silent_until = 0.0
        self._upload_marks: dict[str, str] = {}

    def __reduce__(self) -> tuple[type[S3], tuple[()]]:
        """Ray Tune pickles its filesystem into storage, so no option goes with it: one may be a key."""
        return S3, ()

    def mkdir(self, *_: object, **__: object) -> None:
        """S3 has no folders, and a bucket is the user's to make."""

    async def _cat_file(self, *arguments: Any, **options: Any) -> Any:
        """In one request. Otherwise s3fs first asks for the size, which doubles the wait for a small object."""
        return await super()._cat_file(*arguments, **options | {"max_concurrency": 1})

    async def _call_s3(self, method: str, *options: Any, **request: Any) -> Any:
        """Every request of s3fs's passes through here."""
        mark = self._upload_marks.pop(request.get("UploadId", ""), None) if method in _ENDS_AN_UPLOAD else None
        if method == "create_multipart_upload" or (method == "put_object" and "IfNoneMatch" in request):
            mark = uuid.uuid4().hex
            request["Metadata"] = request.get("Metadata", {}) | {_MARK: mark}
        for tries in itertools.count(1):
            try:
                answer = await self._try(method, *options, **request)
                break
            except _FAILURES as error:
                if tries == 1:
                    since = time.monotonic()
                elif (earlier := await self._earlier_success(error, method, request, mark)) is not None:
                    return earlier
                if not _may_pass(error) or self._gives_up(error, tries, since):
                    raise await self._translate(error, method, request) from error
            pause = min(_FIRST_PAUSE_S * 2 ** min(tries - 1, 10), _LONGEST_PAUSE_S)
            await asyncio.sleep(pause * random.uniform(0.75, 1))  # so that many nodes do not return at one moment
            await self._check_fences(_url(request))
        if mark and method == "create_multipart_upload":
            self._upload_marks[answer["UploadId"]] = mark
        return answer

    call_s3 = sync_wrapper(_call_s3)

    async def _try(self, method: str, *options: Any, **request: Any) -> Any:
        """One try, to the last byte of its answer."""
        if time.monotonic() < self._silent_until:  # a brief question first, so that not every request waits to time out
            question = super()._call_s3("head_bucket", Bucket=request.get("Bucket"))
            await asyncio.wait_for(asyncio.gather(question, return_exceptions=True), _LONGEST_PAUSE_S)
            self._silent_until = 0.0
        answer = await super()._call_s3(method, *options, **request)
        if "Body" in answer:
            with closing(answer["Body"]) as body:
                answer["Body"] = _ReadBody(await body.read())
        return answer

    def _gives_up(self, error: Exception, tries: int, since: float) -> bool:
        """Once a request has given up, those that wait behind it and those that clean up get one try each."""
        try:
            most_tries = self.session.get_config_variable("max_attempts")
        except ValueError:
            raise UsageError("A request to S3 failed, and AWS_MAX_ATTEMPTS is not a whole number.") from None
        now = time.monotonic()
        is_spent = now - since >= PATIENCE_S if most_tries is None else tries >= most_tries
        if is_spent or now < self._one_try_until:
            self._one_try_until = now + PATIENCE_S
            if isinstance(error, TimeoutError | boto.ReadTimeoutError | boto.ConnectTimeoutError):
                self._silent_until = self._one_try_until
            return True
        return False

    async def _earlier_success(self, error: Exception, method: str, request: Request, mark: str | None) -> Any:
        """The answer to a request that fails only because an earlier try of it took effect. Otherwise None."""
        code = _code(error)
        if method == "abort_multipart_upload" and code == "NoSuchUpload":
            return {}
        if mark and code in ("PreconditionFailed", "NoSuchUpload"):
            with suppress(FileNotFoundError):
                stored = await self._call_s3("head_object", Bucket=request["Bucket"], Key=request["Key"])
                if (_MARK, mark) in ((name.lower(), value) for name, value in stored["Metadata"].items()):
                    return stored
        return None

    async def _check_fences(self, url: str) -> None:
        """While a request waited for its next try, another run may have taken its output over."""
        for fence in fences.copy():
            if self._is_in(url, fence.folder) and not self._is_in(url, fence.leases):
                fence.check([posixpath.basename(path) for path in await self._find(fence.leases)])

    def _is_in(self, url: str, folder: str) -> bool:
        return f"{self._strip_protocol(url)}/".startswith(f"{self._strip_protocol(folder)}/")

    async def _translate(self, error: Exception, method: str, request: Request) -> OSError:
        url = _url(request)
        if "IfNoneMatch" in request and _code(error) == "PreconditionFailed":
            return FileExistsError(errno.EEXIST, "File exists", url)
        if isinstance(error, FileNotFoundError) and _code(error) not in ("NoSuchBucket", "NoSuchUpload"):
            return FileNotFoundError(errno.ENOENT, "No such file or directory", url)
        if method.startswith("head_") and _status(error) in (400, 403):
            error = await self._reason_for(error, request)
        return StorageError(self._explain(error, method, request))

    async def _reason_for(self, refusal: Exception, request: Request) -> Exception:
        """The answer to a HEAD has no body, and so gives no reason. The same question as a GET does."""
        try:
            if "Key" in request:
                await self._try("get_object", Bucket=request["Bucket"], Key=request["Key"], Range="bytes=0-0")
            else:
                await self._try("list_objects_v2", Bucket=request["Bucket"], MaxKeys=1)
        except _FAILURES as error:
            if _status(error) in (400, 403):
                return error
        return refusal

    def _explain(self, error: Exception, method: str, request: Request) -> str:
        server = urlsplit(self._s3.meta.endpoint_url).netloc.rpartition("@")[2] if self._s3 else "S3"
        url, code, operation = _url(request), _code(error), method.title().replace("_", "")
        if isinstance(error, boto.NoCredentialsError | boto.PartialCredentialsError):
            return f"There is no AWS key for {url}. Set {_KEY}, or give the machine a profile or a role."
        if str(error).startswith("Invalid endpoint"):
            return "AWS_ENDPOINT_URL is not a URL. Write it as https://HOST:PORT."
        if code in _WRONG_KEY:
            return f"{server} refused the key for {operation} on {url} ({code}). Check {_KEY}, or the profile or role."
        if isinstance(error, PermissionError) or _status(error) == 403:
            if source := request.get("CopySource"):
                url += f" from {_url(source) if isinstance(source, dict) else f's3://{source}'}"
            said = " ".join(_response(error).get("Error", {}).get("Message", str(error)).split()).rstrip(".")
            advice = " Check the policies of the user or role, the bucket and any KMS encryption."
            return f"{server} refused {operation} on {url} ({code}: {said}).{advice if code in _DENIED else ''}"
        if code == "NoSuchBucket":
            return f"{server} has no bucket {urlsplit(url).netloc}. Create it, or correct the URL."
        if isinstance(error, boto.ParamValidationError):
            return f"{url} is not a valid S3 URL. Write s3://BUCKET/FOLDER."
        if isinstance(error, boto.SSLError):
            return f"There is no trusted connection to {server}. Check AWS_ENDPOINT_URL, or set AWS_CA_BUNDLE."
        if isinstance(error, _NO_ANSWER):
            return f"Cannot reach {server} for {url}. Check AWS_ENDPOINT_URL and the network; a rerun resumes."
        if code == "PreconditionFailed":
            return f"{url} changed while it was read. Run the command again."
        if _may_pass(error):
            return (
                f"{server} failed on {url} ({code}), as when it is busy, full or starting. Check it; a rerun resumes."
            )
        return f"{server} failed on {url}: {getattr(error, 'strerror', None) or error}"


class _ReadBody:
    """The body of an answer, already in memory, for s3fs to read as it would the stream."""

    def __init__(self, content: bytes) -> None:
        self._content = io.BytesIO(content)

    async def read(self, size: int = -1) -> bytes:
        return self._content.read(size)

    def close(self) -> None:
        self._content.close()


def _url(request: Request) -> str:
    return f"s3://{request.get('Bucket')}/{request.get('Key') or request.get('Prefix', '')}".rstrip("/")


def _response(error: Exception) -> dict[str, Any]:
    """What the server answered, if it did. s3fs raises an ``OSError`` from botocore's account of it."""
    return error.__cause__.response if isinstance(error.__cause__, boto.ClientError) else {}


def _code(error: Exception) -> str:
    return str(_response(error).get("Error", {}).get("Code", ""))


def _status(error: Exception) -> int:
    return int(_response(error).get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _may_pass(error: Exception) -> bool:
    """Whether a later try may succeed. A certificate stays untrusted, and a feature missing (501) stays so."""
    if isinstance(error, _NO_ANSWER):
        return not isinstance(error, boto.SSLError)
    status, code = _status(error), _code(error)
    return (status >= 500 and status != 501) or status in (408, 429) or code in _TRY_AGAIN or "Throttl" in code
