"""URLs such as s3://plans/sales.parquet: scheme detection and redaction of secrets."""

import re

OBJECT_STORE_SCHEMES = ("s3", "gs", "az")
DATABASE_SCHEMES = ("postgresql", "postgres", "sqlite")
# Passwords are often pasted without percent-encoding, so one extends to the last @. But
# host:5432/db?user=a@b has no password. {} takes the pattern of one password character.
CREDENTIALS_TEMPLATE = r"(?<=[a-z0-9]):/+[^\s:/]*(?P<password>:(?!\d+(?:/[^@]*)?[?#]){}*)@"
# {} takes the pattern of an unquoted value.
SECRET_PARAMETER_TEMPLATE = (
    r"(?i)\b(\w*(?:password|passwd|pwd|secret|token|signature)|sig)=(?:'[^']*'|{})"
)


def parse_url_scheme(text: str) -> str | None:
    """Return the lowercase scheme of `text`, or None. A Windows drive letter is not a scheme."""
    match = re.match(r"([a-zA-Z][\w+:-]+):/", text)
    return match[1].lower() if match else None


def is_object_store_url(text: str) -> bool:
    """Return whether `text` is a URL with one of OBJECT_STORE_SCHEMES."""
    return text.startswith(tuple(f"{scheme}://" for scheme in OBJECT_STORE_SCHEMES))


def find_password(url: str) -> re.Match[str] | None:
    """Return a match whose `password` group is the colon and password in `url`, or None."""
    return re.search(CREDENTIALS_TEMPLATE.format("."), url, re.IGNORECASE | re.DOTALL)


def redact_secrets(text: str) -> str:
    """Return `text`, a URL or a sentence, without passwords and with secret parameters masked.

    A secret may contain whitespace in a URL, but ends at whitespace in a sentence.
    """
    is_url = parse_url_scheme(text) is not None and not text.endswith(".")
    credentials_pattern = CREDENTIALS_TEMPLATE.format("." if is_url else r"\S")
    parameter_pattern = SECRET_PARAMETER_TEMPLATE.format(r".*?(?=&\w+=|$)" if is_url else r"\S*")
    text = re.sub(credentials_pattern, _remove_password, text, flags=re.IGNORECASE | re.DOTALL)
    return re.sub(parameter_pattern, r"\1=***", text)


def _remove_password(credentials: re.Match[str]) -> str:
    return credentials.string[credentials.start() : credentials.start("password")] + "@"
