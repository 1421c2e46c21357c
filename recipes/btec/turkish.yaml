# `python recipes/btec/turkish.py --show-settings` lists these with all that keep their defaults.
title: BTEC Turkish-English (FBK at IWSLT 2010)

stand_in: {path: sentence-transformers/parallel-sentences-tatoeba, config: en-tr, pairs: 100000}
held_out: 1000

schemes: [ms11, ms13, ms14, ms15]

training:  # of the lattice system; the others differ only in their morphology
  source_language: tr
  target_language: en
  quality: fast  # The papers' systems search once. `qualities` names the rows beside them.
  tokenizer: moses  # The papers' systems have Moses' tokens, and no constraints in the search.
  morphology:
    schemes: [ms11, ms13, ms15]
    lattice_weight: sweep
    approximate: false
    analysed: false  # true: the Turkish files hold your own analyses, in Oflazer's notation
  search:
    distortion_limit: 10
    beam: 640
    keep_numbers: false
    keep_markup: false

toy_settings:
  held_out: 40
  training:
    search: {beam: 30}
    network: {epochs: 1, width: 16}
    tuning: {iterations: 1, restarts: 2}

paper:
  Table 3:
    columns: [dev2 BLEU, dev2 NIST]
    rows:
      MS11: [60.30, 9.367]
      MS13: [58.98, 9.357]
      MS14: [57.76, 9.373]
      MS15: [60.32, 9.575]
      MS11+13+15: [60.41, 9.650]
  Table 5:
    columns: [dev2 BLEU, dev2 NIST, test2009 BLEU, test2009 NIST, test2010 BLEU, test2010 NIST]
    rows:
      MS11+13+15: [60.41, 9.650, 57.70, 8.612, 53.29, 8.443]
      MS15: [60.32, 9.575, 58.28, 8.660, 52.46, 8.441]
      MS11 with approximation: [59.68, 9.513, 57.11, 8.560, 51.76, 8.205]
      MS11: [60.30, 9.367, 57.21, 8.422, 52.14, 8.136]
