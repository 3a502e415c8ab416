"""Write docs/methods.md from what the method files declare. A test fails if it is out of date."""

from pathlib import Path

import pmlbench
from pmlbench.authoring.cards import card_page, common_hyperparameters

PAGE = Path(__file__).parent.parent / "docs" / "methods.md"
OPENING = """# Methods

```sh
pmlbench methods pml-cd
```

That prints one of the cards below, which `scripts/render_cards.py` renders from the method files. Fix a value with
`--set METHOD.KEY=VALUE`. The search column is what `--trials` draws from.

Every deep method takes these. The defaults shown are for a linear head; a card shows where its own differ.
"""


def render() -> str:
    cards = [card_page(type(pmlbench.create(name))) for name in pmlbench.list_methods()]
    return "\n".join([OPENING, common_hyperparameters() + "\n", *cards])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
