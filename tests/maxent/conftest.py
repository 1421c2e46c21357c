import random

import pytest


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Files of a toy language pair: SUBJECT [at PLACE] VERB becomes SUBJECT VERB [at PLACE]."""
    choose = random.Random(0)
    files = {name: [] for name in ("source", "target", "alignment", "trees")}
    for _ in range(120):
        subject, place, verb = (f"{kind}{choose.randrange(4)}" for kind in "spv")
        words, order, phrase = [subject, verb], [0, 1], ""
        if choose.random() < 0.6:
            words, order = [subject, "at", place, verb], [0, 3, 1, 2]
            phrase = f"(PP (P at) (NN {place}))"
        files["source"].append(" ".join(words))
        files["target"].append(" ".join(words[i].upper() for i in order))
        files["alignment"].append(" ".join(f"{i}-{j}" for j, i in enumerate(order)))
        files["trees"].append(f"(IP (PN {subject}) (VP {phrase} (VV {verb})))")
    folder = tmp_path_factory.mktemp("corpus")
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    return {name: folder / name for name in files}
