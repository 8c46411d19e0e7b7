"""MkDocs hooks that add the README, the changelog and the code that pages link to."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
CODE = [*ROOT.glob("examples/*.py"), *ROOT.glob("benchmarks/*.py")]


def on_files(files, config):
    home = (ROOT / "README.md").read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=home))
    changes = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "CHANGELOG.md", content=changes))
    for path in CODE:
        name = path.relative_to(ROOT).as_posix()
        page = f"# {name}\n\n```python\n{path.read_text(encoding='utf-8')}```\n"
        files.append(File.generated(config, f"code/{name}.md", content=page))
    return files


def on_page_markdown(markdown, page, **_):
    top = "../" * page.file.src_uri.count("/")
    markdown = re.sub(r"\]\((?:\.\./)+README\.md", f"]({top}index.md", markdown)
    markdown = re.sub(r"\]\((?:\.\./)+CHANGELOG\.md", f"]({top}CHANGELOG.md", markdown)
    return re.sub(r"\]\((?:\.\./)*(\w+/\w+\.py)\)", rf"]({top}code/\1.md)", markdown)
