"""A limit on the replies that an SDK reads whole. A few kilobytes of gzip can unpack to gigabytes."""

from collections.abc import AsyncIterator
from contextlib import aclosing

import httpx2

LARGEST_REPLY = 20_000_000
"""In bytes, once unpacked."""


async def limit_reply_size(response: httpx2.Response) -> None:
    """A response hook for an `httpx2.AsyncClient`. Reading a larger reply whole raises `httpx2.ReadError`."""

    async def chunks() -> AsyncIterator[bytes]:
        size = 0
        async with aclosing(response.aiter_bytes()) as unpacked:
            async for chunk in unpacked:
                if (size := size + len(chunk)) > LARGEST_REPLY:
                    raise httpx2.ReadError(f"The reply is over {LARGEST_REPLY:,} bytes.", request=response.request)
                yield chunk

    async def read() -> bytes:
        if not hasattr(response, "_content"):
            response._content = b"".join([chunk async for chunk in chunks()])
        return response.content

    response.aread = read  # type: ignore[method-assign]  # httpx2 has no setting for this.
