# `python recipes/btec/chinese.py --show-settings` lists these with all that keep their defaults.
title: BTEC Chinese-English (I²R at IWSLT 2009)

stand_in: {path: sentence-transformers/parallel-sentences-tatoeba, config: en-zh, pairs: 100000}
held_out: 1000

training:
  source_language: zh
  target_language: en
  quality: fast  # The papers' systems search once. `qualities` names the rows beside them.
  tokenizer: moses  # The papers' systems have Moses' tokens, and no constraints in the search.
  heuristics: [grow, grow-diag]  # The first alone gives the baseline of Table 1.
  search:  # IBM's constraint; the paper gives no window.
    distortion_limit: null
    ibm_window: 4
    keep_numbers: false
    keep_markup: false
  maxent_back_off: false  # The paper's reordering models see only the boundary words themselves.
  parser: null  # a spaCy pipeline such as zh_core_web_sm, for UniBrack and LAR
giza_heuristic: grow-diag-final-and
btg_search:
  decoder: btg
  beam: 100
  swap_window: 15
  punctuation_restriction: true
  keep_numbers: false
  keep_markup: false

list_size: 100
rescoring: {lm_order: 6, class_lm_order: 8, classes: [50, 100, 200, 400]}
features:  # those of section 3
  [IBM1, InverseIBM1, IBM3, InverseIBM3, Hypergeometric, MutualInformation, ReorderingRules, WordLM,
   ClassLM, LengthRatio, Question, NGramFrequency, NGramPosterior, LengthPosterior]
reranking: {method: expected-bleu}  # The paper's is mert.
combination: {beam: 24}

toy_settings:
  held_out: 30
  training:
    search: {beam: 30}
    network: {epochs: 1, width: 16}
    tuning: {iterations: 1, restarts: 2}
  btg_search: {beam: 20}
  list_size: 10
  rescoring: {classes: [20]}
  combination: {beam: 4}

paper:  # It prints BLEU as a fraction; these are a hundred times that.
  Table 1:
    columns: [dev BLEU, test BLEU]
    rows:
      Baseline: [46.30, 45.26]
      +dev: [–, 46.29]
  Table 2:
    columns: &trials [dev BLEU, test BLEU, test (+dev) BLEU]
    rows:
      grow: [46.30, 45.26, 46.29]
      grow-diag: [46.09, 44.72, 45.23]
      grow+grow-diag: [46.35, 45.98, 47.32]
  Table 3:
    columns: *trials
    rows:
      agreement: [46.35, 45.98, 47.32]  # from Table 2
      both aligners: [47.60, 46.36, 47.10]
  Table 4:
    columns: *trials
    rows:
      Lavender: [46.35, 45.98, 47.32]
      Lavender rescored: [48.58, 46.18, 47.99]
      Bound: [47.19, 45.21, 46.04]
      Bound rescored: [49.51, 47.15, 47.55]
      UniBrack: [44.78, 44.71, 45.72]
      UniBrack rescored: [48.82, 47.43, 48.16]
      LAR: [45.97, 45.94, 45.89]
      LAR rescored: [50.08, 47.60, 47.90]
  Table 5:
    columns: *trials
    rows:
      Best single system: [48.82, 47.43, 48.16]
      Expansion: [51.06, 48.41, 48.80]
      Vote: [51.85, 48.97, 49.44]
  Table 6:
    columns: [test (+dev) BLEU]
    rows:
      Vote: [49.44]  # from Table 5
      Post-processed: [50.33]
      Case-sensitive: [49.00]
  Table 7:
    columns: [official BLEU]
    rows:
      "Primary: vote": [45.95]
      "Contrastive 1: vote, without test": [45.99]
      "Contrastive 2: expansion": [44.41]
      "Contrastive 3: best single system": [45.27]
