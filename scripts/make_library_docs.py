"""Writes docs/library.md from the comments of the library's patches."""

from pathlib import Path

from patchlang.syntax.library import described, library

INTRO = """\
# The library

`patchlang apply model.pb std/deploy` runs one of these patches, and `-D name=value` sets its parameters. In a patch,
write `use "std/deploy"`, or `use "std/preprocess"(mean=127.5)`. Each changes nothing where it has nothing to do. Each
checks that the outputs stay the same, unless it is meant to change them.

This page is made from the patches' own comments by `scripts/make_library_docs.py`.
"""


def page():
    sections = [INTRO]
    for name, path in library().items():
        summary, details, parameters = described(path)
        sections += [f"## [{name}](../patches/{name}.gpatch)\n", summary + "\n", *[details + "\n"] * bool(details)]
        if parameters:
            rows = [(f"`{key}`", f"`{default}`".replace("|", "\\|"), meaning) for key, default, meaning in parameters]
            table = [("Parameter", "Default", "Meaning"), ("---",) * 3, *rows]
            sections.append("".join(f"| {' | '.join(row)} |\n" for row in table))
    return "\n".join(sections)


if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs/library.md").write_text(page())
