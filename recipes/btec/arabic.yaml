# `python recipes/btec/arabic.py --show-settings` lists these with all that keep their defaults.
title: BTEC Arabic-English (FBK at IWSLT 2010)

stand_in: {path: sentence-transformers/parallel-sentences-tatoeba, config: en-ar, pairs: 100000}
held_out: 1000

# The second table's corpus. With `auto` it is downloaded only if the stand-in is too; a folder
# of your own brings its own news. `dataset` always takes this one, and `none` leaves it out.
second_table: auto
news: {path: sentence-transformers/parallel-sentences-news-commentary, config: en-ar}

training:
  source_language: ar
  target_language: en
  quality: fast  # The papers' systems search once. `qualities` names the rows beside them.
  tokenizer: moses  # The papers' systems have Moses' tokens, and no constraints in the search.
  morphology:
    schemes: [clitics]  # AMIRA's cuts: conjunctions, prepositions and pronouns
    treebank: null      # a CoNLL-U file trains a tagger, as AMIRA has; null learns from the corpus
    approximate: false
  search:
    distortion_limit: 6
    keep_numbers: false
    keep_markup: false
  combine_tables: either
  combine_lms: in-domain  # The news gives only a table.

toy_settings:
  held_out: 40
  training:
    search: {beam: 30}
    network: {epochs: 1, width: 16}
    tuning: {iterations: 1, restarts: 2}

paper:
  Table 1:  # The OOV rate with news is from section 1.3.
    columns: [train tokens, vocabulary, dev7 tokens, dev7 OOV %]
    rows:
      Arabic words: ["168,431", "18,081", "3,224", 5.86]
      Arabic segments: ["186,640", "14,569", "3,538", 4.10]
      English words: ["193,668", "8,517", "3,685", –]
      Arabic segments, with news: [–, –, –, 2.71]
  Table 4:
    columns: [dev7 BLEU, dev7 NIST, test2009 BLEU, test2009 NIST, test2010 BLEU, test2010 NIST]
    rows:
      btec: [55.02, 8.735, 52.04, 7.494, 43.07, 7.254]
      btec+news: [54.20, 8.620, 51.08, 7.514, 43.76, 7.255]
