title: TALK English-French (FBK @ IWSLT 2010, section 2)

training:
  source_language: en
  target_language: fr
  quality: fast  # The papers' systems search once. `qualities` names the rows beside them.
  tokenizer: moses  # The papers' systems have Moses' tokens, and no constraints in the search.
  search:
    distortion_limit: 6
    keep_numbers: false
    keep_markup: false

selection:
  shares: [0.05, 0.1, 0.2, 0.3, 0.5, 0.7]
  # A share of the sentences would give the LM fewer tokens when selected than at random.
  unit: tokens

# The paper drops cube pruning for its final systems. Here they get the wide beam.
beams: {narrow: 40, wide: 1280}

# The paper's lines are captions. Later editions of the task, and the Hub's talks, have sentences.
captions: false
min_mark_probability: 0.1

# Each is a copy, and a table of the pool takes gigabytes. "*" saves all.
saved_systems: [primary, primary-network, ted-ted]

# Within --data. The pool's folder holds NAME.en and NAME.fr for each corpus.
layout: {talks: ted-en-fr, train: train, dev: dev2010, test: tst2010, pool: pool-en-fr}

# Without --data. The talks and the news have at most as many pairs as the paper's.
hub:
  talks: {path: sentence-transformers/parallel-sentences-talks, pairs: 84000}
  held_out: 1000
  pool:
    europarl: {path: Helsinki-NLP/europarl, pairs: 250000}
    news: {path: sentence-transformers/parallel-sentences-news-commentary, pairs: 84000}

toy_settings:
  training:
    lm_order: 3
    search: {beam: 30}
    network: {epochs: 1, width: 16}
    tuning: {iterations: 1, restarts: 2, directions: 1}
  selection: {shares: [0.3, 0.6], order: 3}
  beams: {narrow: 5, wide: 60}

paper:
  Table 6:
    columns: [Sentences, EN tokens, FR tokens]
    rows:
      TED: [84k, 0.85M, 0.89M]
      NEWS: [84k, 2.23M, 2.54M]
      EUROPARL: [1.68M, 46M, 50M]
      UN: [7.23M, 208M, 235M]
      GIGA: [22.5M, 663M, 773M]
      ALL: [31.5M, 920M, 1062M]
      ALLflt: [24.6M, 558M, 633M]
      DEV: ["1,307", "10,947", "10,556"]
      DEV(ASR): ["259", "11,150", "10,556"]
      TST: ["3,502", "26,789", "27,307"]
      TST(ASR): ["758", "27,432", "27,307"]
  Table 7:
    columns: [dev BLEU]
    rows:
      TED / TED: [24.44]
      TED / ALL: [26.05]
      TED / LI: [26.14]
      TED / LLI: [26.65]
      ALLflt / LLI: [28.61]
      LI / LLI: [28.68]
      TED & ALLflt / LLI: [29.51]
      TED & FRAG / LLI: [29.03]
      TED & ALLflt / TED & PPsel: [29.75]
      TED & PPsel / TED & PPsel: [29.92]
  Table 8:
    columns: [dev BLEU]
    rows:
      tokenized, case insensitive: [29.98]
      tokenized, case sensitive: [28.47]
      detokenized, case sensitive: [27.07]
  Table 9:  # The paper prints TER as a fraction. These are percentages, as ours are.
    columns: [dev BLEU, dev TER, test BLEU, test TER]
    rows:
      Transcript, primary: [27.07, 57.32, 29.90, 53.50]
      Transcript, contrastive: [26.65, 57.81, 28.67, 54.36]
      ASR, primary: [13.18, 73.86, 15.19, 69.80]
      ASR, contrastive: [13.19, 74.03, 14.66, 70.22]
  Speech:  # This and the next are from the text of section 2.5.
    columns: [test BLEU]
    rows: {Transcript: [29.90], ASR: [15.19]}
  Speech, words only:
    columns: [test BLEU]
    rows: {Transcript: [27.84], ASR: [18.35]}
