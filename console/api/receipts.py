"""Idempotency keys. The key is claimed by a unique row before the work begins, so one of any racers does it."""

import hmac
from base64 import urlsafe_b64encode
from collections.abc import Callable
from datetime import timedelta

from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from console.api.errors import error
from rulings.people.models import Receipt, Token

KEPT_FOR = timedelta(hours=24)
LONGEST_KEY = 200


def once(request: HttpRequest, token: Token, secret: str, work: Callable[[], HttpResponse]) -> HttpResponse:
    """Do the work for the first request with this key, and give later ones the same answer.

    An answer may hold a sign-in link, so it is sealed with the token's text, which the database does not have.
    """
    from cryptography.fernet import Fernet

    key = request.headers["Idempotency-Key"]
    if not (0 < len(key) <= LONGEST_KEY and key.isascii() and key.isprintable()):
        return error(400, f"An Idempotency-Key is 1 to {LONGEST_KEY} printable ASCII characters.", "Use a UUID.")
    asked = f"{request.method} {request.get_full_path()}\n".encode() + request.body
    digest = hmac.digest(secret.encode(), asked, "sha256").hex()
    seal = Fernet(urlsafe_b64encode(hmac.digest(secret.encode(), b"receipts", "sha256")))
    Receipt.objects.filter(at__lt=timezone.now() - KEPT_FOR).delete()
    try:
        with transaction.atomic():
            receipt = token.receipts.create(key=key, request_digest=digest)
    except IntegrityError:
        first = token.receipts.filter(key=key).first()
        if first and first.request_digest != digest:
            return error(422, "That Idempotency-Key was used for another request.", "Use a new key for each request.")
        if first is None or first.status is None:
            cause = "The first request with that Idempotency-Key is still at work, or was cut off."
            fix = "Send it again shortly. If this lasts, see whether it took effect."
            return error(409, cause, fix, {"Retry-After": "1"})
        replayed = {"Idempotent-Replayed": "true"}
        return HttpResponse(seal.decrypt(first.answer), "application/json", first.status, headers=replayed)
    response = work()
    answer = seal.encrypt(response.content).decode()
    Receipt.objects.filter(pk=receipt.pk).update(status=response.status_code, answer=answer)
    return response
