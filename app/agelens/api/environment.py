"""Finds mistyped AGELENS_* variables, which would otherwise be ignored without a word."""

import logging
import os
import re
from collections.abc import Iterable
from difflib import get_close_matches

from agelens.errors import OptionError

PREFIX = "AGELENS_"
_KEYS = "AGELENS_API_KEYS"
_OF_OTHER_COMMANDS = ("AGELENS_CACHE",)
_LIKE_A_KEY = re.compile(r"AGELENS_.*(KEY|TOKEN|SECRET|PASSWORD|AUTH)")
# Kubernetes sets these in every pod, for each Service whose name begins with agelens.
_SERVICE_LINK = re.compile(r"_SERVICE_(HOST|PORT(_\w+)?)$|_PORT_\d+_(TCP|UDP|SCTP)(_[A-Z]+)?$")


def is_service_address(value: object) -> bool:
    return isinstance(value, str) and value.startswith(("tcp://", "udp://", "sctp://"))


def check_environment(settings: Iterable[str], has_keys: bool) -> None:
    """Refuses to run an open service that was meant to have keys, and warns of any other unknown name."""
    known = [*(PREFIX + name.upper() for name in settings), *_OF_OTHER_COMMANDS]
    variables = {name.upper(): value for name, value in os.environ.items()}
    if not has_keys and _KEYS in variables:
        raise OptionError(f"{_KEYS} is set but holds no key. Give it one, or unset it to run an open service.")
    for name, value in sorted(variables.items()):
        if name in known or _SERVICE_LINK.search(name) or is_service_address(value):
            continue
        if not has_keys and (_LIKE_A_KEY.match(name) or get_close_matches(name, [_KEYS], cutoff=0.87)):
            raise OptionError(f"{name} is not a setting, so the service would be open. API keys go in {_KEYS}.")
        if name.startswith(PREFIX):
            nearest = get_close_matches(name, known, n=1, cutoff=0.85)
            hint = f" Did you mean {nearest[0]}?" if nearest else ""
            logging.getLogger("agelens").warning("%s is not a setting and is ignored.%s", name, hint)
