"""What a provider's error means, and how long it asks us to wait."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from orchestrator.core.reasons import Failure, Reason

# Codes come before words: an ordinary rate limit from Gemini talks of quota and billing.
_CODES = {
    "insufficient_quota": Reason.BILLING,
    "billing_error": Reason.BILLING,
    "billing_hard_limit_reached": Reason.BILLING,
    "context_length_exceeded": Reason.CONTEXT_OVERFLOW,
    "exceed_context_size_error": Reason.CONTEXT_OVERFLOW,
    "overloaded_error": Reason.OVERLOADED,
    "rate_limit": Reason.RATE_LIMIT,
    "rate_limit_error": Reason.RATE_LIMIT,
    "rate_limit_exceeded": Reason.RATE_LIMIT,
    "resource_exhausted": Reason.RATE_LIMIT,
    "api_key_invalid": Reason.AUTH,
    "invalid_api_key": Reason.AUTH,
    "authentication_error": Reason.AUTH,
    "authentication_failed": Reason.AUTH,
    "permission_error": Reason.AUTH,
    "request_too_large": Reason.CONTEXT_OVERFLOW,
}
_STATUSES = {
    401: Reason.AUTH,
    402: Reason.BILLING,
    403: Reason.AUTH,
    407: Reason.AUTH,
    408: Reason.NETWORK,
    413: Reason.CONTEXT_OVERFLOW,
    429: Reason.RATE_LIMIT,
    503: Reason.OVERLOADED,
    529: Reason.OVERLOADED,
}
_WORDS = {
    r"credit balance|insufficient (balance|credits|funds)": Reason.BILLING,
    r"context (length|window|size)|(prompt|input) is too long|exceeds the maximum number of tokens": (
        Reason.CONTEXT_OVERFLOW
    ),
    r"overloaded": Reason.OVERLOADED,
    r"connection (error|refused|reset)|unable to connect|timed out": Reason.NETWORK,
}
# Providers nest their errors in many ways, and gateways wrap one another's, so fields are found by name.
_CODE_FIELD = re.compile(r'"(?:code|type|status|reason|error)"\s*:\s*"?(\w+)')
_MESSAGE_FIELD = re.compile(r'"message"\s*:\s*"((?:[^"\\]|\\.)*)"')
_RETRY_DELAY_FIELD = re.compile(r'"retryDelay"\s*:\s*"([\d.]+)s"')


def classify(status: int | None, body: str, headers: Mapping[str, str] | None = None) -> Failure:
    """`status` is None for an error inside a stream. `body` is usually JSON."""
    codes = [code.lower() for code in _CODE_FIELD.findall(body)]
    message = found[1] if (found := _MESSAGE_FIELD.search(body)) else body
    detail = (f"HTTP {status}: " if status else "") + (message.strip() or "no message")
    status = status or next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), None)
    refused = 300 <= status < 500 if status else "invalid_request_error" in codes
    reason = (
        next((reason for code, reason in _CODES.items() if code in codes), None)
        or _STATUSES.get(status or 0)
        or reason_in_words(body, _WORDS)
        or (Reason.BAD_REQUEST if refused else Reason.SERVER_ERROR)
    )
    return Failure(reason, detail, retry_after(headers or {}, body))


def retry_after(headers: Mapping[str, str], body: str = "") -> float | None:
    """The seconds that a server asks us to wait, if it does."""
    after = headers.get("retry-after", "")
    in_body = found[1] if (found := _RETRY_DELAY_FIELD.search(body)) else ""
    for text, unit in ((headers.get("retry-after-ms", ""), 0.001), (after, 1), (in_body, 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", text.strip()):
            return float(text) * unit
    try:
        return max((parsedate_to_datetime(after) - datetime.now(UTC)).total_seconds(), 0)
    except (ValueError, TypeError, OverflowError):  # no date, one without a zone, or one beyond any calendar
        return None


def reason_in_words(text: str, words: Mapping[str, Reason]) -> Reason | None:
    """That of the first pattern which is found in the text."""
    return next((reason for pattern, reason in words.items() if re.search(pattern, text, re.IGNORECASE)), None)
