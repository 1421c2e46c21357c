"""Every exported model has the same `fit`, `load`, `save` and `to`, in the same sense."""

from importlib import import_module
from inspect import Parameter, isclass, signature

import numpy as np
import pandas as pd
import pytest
import torch

from mt_torch import InputError
from mt_torch.corpus import read_phrasebook
from tests.test_exports import PACKAGES

EXPORTS = {
    name: getattr(package, name)
    for package in map(import_module, PACKAGES)
    for name in getattr(package, "__all__", ())
}
MODELS = {
    name: each
    for name, each in EXPORTS.items()
    if isclass(each)
    and not issubclass(each, EXPORTS["Feature"])
    and (hasattr(each, "fit") or hasattr(each, "load"))
}
BOOK = read_phrasebook().select(range(0, 1500, 15))
EN, FR, SOME = BOOK.source, BOOK.target, BOOK.source[:3]
LINKS = ["0-1 1-0" if " " in a and " " in b else "" for a, b in zip(EN, FR, strict=True)]
PAIR = {"source_lang": "en", "target_lang": "fr"}

# The texts that `fit` takes, its settings, and something that the model computes.
USES = {
    "Translator": ((EN, FR), PAIR | {"lm_order": 2}, lambda model: model.translate(SOME)),
    "Rescorer": (
        (EN, FR),
        PAIR | {"classes": [3]},
        lambda model: model.score(SOME, [FR[:2]] * 3).features.tolist(),
    ),
    "Aligner": ((EN, FR), {"hmm_iterations": 1}, lambda model: model.align(EN, FR).tolist()),
    "NGramModel": ((FR,), {"order": 2}, lambda model: model.score(FR).tolist()),
    "PhraseTable": ((EN, FR, LINKS), {"max_length": 3}, lambda model: repr(model.state_dict())),
    "Punctuator": (
        (EN,),
        {"language": "en"},
        lambda model: model(["hello how are you"]).scores.tolist(),
    ),
    "ReorderingModel": (
        (EN, FR, LINKS),
        {"epochs": 1},
        lambda model: model.predict([("a", "b", "c", "d")]).tolist(),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_signatures_agree(name):
    model = MODELS[name]
    device = signature(model.fit).parameters["device"]
    assert device.default == "auto"
    path, device, *rest = signature(model.load).parameters.values()
    assert (path.name, device.name, device.default) == ("path", "device", "auto")
    assert all(each.default is not Parameter.empty for each in rest)
    assert list(signature(model.save).parameters)[1:] == ["path", "overwrite"]
    assert callable(model.to)


@pytest.mark.parametrize("name", USES)
def test_a_model_is_fitted_saved_and_loaded(name, tmp_path):
    kind, (texts, settings, use) = MODELS[name], USES[name]
    files = [tmp_path / f"text-{number}" for number in range(len(texts))]
    for file, lines in zip(files, texts, strict=True):
        file.write_text("\n".join([*lines, ""]), "utf-8")
    seed = torch.get_rng_state()
    model = kind.fit(*files, device="cpu", **settings)
    assert type(model) is kind
    assert torch.get_rng_state().equal(seed)
    assert model.to("cpu") is model
    expected = use(model)

    columns = [pd.Series(texts[0], index=range(len(texts[0]))[::-1]), *map(np.array, texts[1:])]
    assert use(kind.fit(*columns, device="cpu", **settings)) == expected

    path = tmp_path / "model"
    model.save(path)
    with pytest.raises(InputError, match="exists"):
        model.save(path, overwrite=False)
    model.save(str(path), overwrite=True)
    assert use(kind.load(path, "cpu")) == expected
    # As in `torch.save`, a file is replaced by default. A folder may hold the user's own files.
    assert signature(model.save).parameters["overwrite"].default == path.is_file()
    with pytest.raises(InputError):
        model.save(files[0], overwrite=True)
    assert files[0].read_text("utf-8").splitlines() == texts[0]
