"""Hugging Face models as features, beside a plain loop; the n-gram LM inside `generate`."""

from importlib.util import find_spec

import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from mt_torch.corpus.lines import read_lines
from mt_torch.lm import NGramLogitsProcessor, PieceLM, fit_on_pieces
from mt_torch.rescore import CausalLM, TranslationModel
from mt_torch.rescore.pretrained import as_ordinary_text
from tests.benchmarks.measure import Missing, print_table

T5, GPT2 = "google-t5/t5-small", "distilbert/distilgpt2"
PROMPT = "translate English to French: "
LIST_STEP = 300  # Every 300th list of tst2010 is scored.
PLAIN_TOKENS = {"cpu": 1024, "cuda": 16384}


def run(bench):
    if not find_spec("transformers"):
        raise Missing("the neural extra is not installed")
    header = ["Model", "Hypotheses", "Tokens", "Distinct prefixes", "Plain s", "Ours s"]
    rows = (scoring(bench, kind) for kind in ("forward", "causal", "reverse"))
    print_table("Scoring 100-best lists", [*header, "Speed-up", "Largest difference"], rows)

    t5 = TranslationModel(T5, bench.device, prompt=PROMPT)
    lm = fit_on_pieces(bench.data("data/ted-en-fr/train.fr"), t5.tokenizer, device=bench.device)
    if find_spec("kenlm"):
        header = ["States", "KenLM s", "Ours s", "Speed-up", "Largest difference"]
        rows = (next_scores(bench, lm, t5.tokenizer, count) for count in (4, 64))
        print_table("Scores of all next tokens", header, rows)
    header = ["Sentences", "Beams", "generate s", "Of that, the LM s", "Added %"]
    rows = (generating(bench, lm, t5, *sizes) for sizes in ((1, 1), (1, 4), (16, 4), (16, 8)))
    print_table("Inside generate", header, rows)


def ted_lists(bench, step=LIST_STEP):
    folder = bench.data("reference/ted-moses")
    sentences = read_lines(folder / "tst2010.en")
    rows = [line.split(" ||| ", 2)[:2] for line in read_lines(folder / "tst2010.nbest.gz")]
    rows = [(sentences[int(number)], text) for number, text in rows if int(number) % step == 0]
    return list(map(as_ordinary_text, zip(*rows, strict=True), ("en", "fr")))


def scoring(bench, kind):
    sources, hypotheses = ted_lists(bench)
    if kind == "causal":
        feature = CausalLM(GPT2, bench.device)
        read, written = None, [f"{line}\n" for line in hypotheses]
    else:
        feature = TranslationModel(T5, bench.device, prompt=PROMPT, reverse=kind == "reverse")
        read, written = (hypotheses, sources) if kind == "reverse" else (sources, hypotheses)
        read = [PROMPT + line for line in read]
    found = []
    feature(sources[:8], hypotheses[:8])
    ours = bench.time_once(lambda: found.append(feature(sources, hypotheses)))
    plain = bench.time_once(lambda: found.append(plain_loop(feature, read, written)))
    ids = feature.tokenizer(written).input_ids
    inputs = read or [""] * len(ids)
    prefixes = {
        (source, *row[:stop])
        for source, row in zip(inputs, ids, strict=True)
        for stop in range(len(row))
    }
    tokens, difference = sum(map(len, ids)), float((found[0] - found[1]).abs().max())
    return [kind, len(ids), tokens, len(prefixes), plain, ours, plain / ours, difference]


@torch.inference_mode()
def plain_loop(feature, sources, targets, batch_tokens=None):
    """Sorted by length, in batches of equally many tokens, without a cache."""
    model, tokenizer, device = feature.model, feature.tokenizer, feature.model.device
    start = model.config.decoder_start_token_id if sources else tokenizer.bos_token_id
    targets = [[start, *row] for row in tokenizer(targets).input_ids]
    sources = tokenizer(sources).input_ids if sources else [[]] * len(targets)
    order = sorted(range(len(targets)), key=lambda row: (len(targets[row]), len(sources[row])))
    scores = torch.zeros(len(targets))
    while order:
        size = max(1, (batch_tokens or PLAIN_TOKENS[device.type]) // len(targets[order[-1]]))
        order, rows = order[:-size], order[-size:]
        read, written = (
            pad_sequence([torch.tensor(side[row]) for row in rows], True, -100).to(device)
            for side in (sources, targets)
        )
        inputs = {"input_ids": written[:, :-1].clamp(min=0)}
        if model.config.is_encoder_decoder:
            inputs["decoder_input_ids"] = inputs["input_ids"]
            inputs |= {"input_ids": read.clamp(min=0), "attention_mask": read >= 0}
        logits = model(**inputs, use_cache=False).logits
        losses = cross_entropy(logits.flatten(0, 1), written[:, 1:].flatten(), reduction="none")
        scores[rows] = -losses.view(len(rows), -1).sum(1).cpu()
    return scores


def next_scores(bench, model, tokenizer, count):
    """After the first eight pieces of test sentences."""
    import kenlm

    model.save(bench.folder / "pieces.arpa")
    peer, lm = kenlm.Model(str(bench.folder / "pieces.arpa")), PieceLM(model, tokenizer)
    lines = read_lines(bench.data("data/ted-en-fr/tst2010.fr"))
    rows = [row[:8] for row in tokenizer(lines).input_ids if len(row) > 9][:count]
    pieces = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    states, peer_states = lm.advance(lm.start(count), torch.tensor(rows)), []
    for row in rows:
        state = kenlm.State()
        peer.BeginSentenceWrite(state)
        for token in row:
            peer.BaseScore(state, pieces[token], state := kenlm.State())
        peer_states.append(state)

    def loop(score=peer.BaseScore, after=kenlm.State()):  # noqa: B008
        return [[score(state, piece, after) for piece in pieces] for state in peer_states]

    theirs, ours = bench.time_call(loop), bench.time_call(lambda: lm.next_scores(states))
    difference = float((lm.next_scores(states).cpu() - torch.tensor(loop())).abs().max())
    return [count, theirs, ours, theirs / ours, difference]


def generating(bench, lm, t5, sentences, beams):
    """The LM changes the output's length, so its time is taken inside one and the same search."""
    lines = read_lines(bench.data("data/ted-en-fr/tst2010.en"))[:sentences]
    inputs = t5.tokenizer([PROMPT + line for line in lines], padding=True, return_tensors="pt")
    processor, spent = NGramLogitsProcessor(lm, t5.tokenizer, 0.1), []

    def timed(ids, scores):
        results = []
        spent.append(bench.time_once(lambda: results.append(processor(ids, scores))))
        return results[0]

    def generate(tokens):
        options = {"num_beams": beams, "max_new_tokens": tokens, "logits_processor": [timed]}
        t5.model.generate(**inputs.to(bench.device), **options)

    generate(2)
    spent.clear()
    total = bench.time_once(lambda: generate(40))
    return [sentences, beams, total, sum(spent), 100 * sum(spent) / (total - sum(spent))]
