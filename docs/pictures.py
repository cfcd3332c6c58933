"""Redraw the manual's pictures by running the pages that save them: `python docs/pictures.py`."""

import doctest
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

DOCS = Path(__file__).resolve().parent

if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        Path("images").mkdir()
        for page in sorted(DOCS.glob("*.md")):
            text = page.read_text(encoding="utf-8")
            if 'savefig("images/' in text:
                examples = doctest.DocTestParser().get_examples(text)
                exec("".join(example.source for example in examples), {})
        shutil.copytree("images", DOCS / "images", dirs_exist_ok=True)
