"""A Griffe extension that shows a docstring's `>>>` examples as code. Markdown would read them as quotations."""

import re
from typing import Any

import griffe

# Unindented, so those under an `Examples:` heading, which Griffe handles itself, are left alone.
DOCTEST = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


class FenceDoctests(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **kwargs: Any) -> None:
        if obj.docstring and "```" not in obj.docstring.value:
            obj.docstring.value = DOCTEST.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
