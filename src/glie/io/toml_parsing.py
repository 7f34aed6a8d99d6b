"""Parse TOML, with a bound on nesting."""

import re
import tomllib

from glie.utils.errors import GlieError

# tomllib needs time and memory that are quadratic in the number of parts of a dotted key.
_KEY_PART = r"""(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(
    rf"(?:^|[\[{{,])[ \t]*+(?:{_KEY_PART}\.[ \t]*+){{64,}}+{_KEY_PART}[=\]]", re.M
)


def parse_toml(text: str, name: str, advice: str = "") -> dict[str, object]:
    """Parse the text of the file `name`. `advice` extends the syntax hint in an error message."""
    nesting_error = GlieError(f"{name} is nested too deeply. It needs three levels at most.")
    if _LONG_KEY.search(text):
        raise nesting_error
    try:
        return tomllib.loads(text if "\n" in text else text.replace("\r", "\n"))
    except ValueError as error:  # TOMLDecodeError, or an integer with thousands of digits
        raise GlieError(
            f"{name} is not valid TOML: {error}. Write numbers as 0.5, strings in straight quotes"
            f"{advice}."
        ) from None
    except RecursionError:
        raise nesting_error from None
