"""What the interop tests share."""

from typing import Any

Json = dict[str, Any]
