"""Reading and writing text and parallel corpora."""

from typing import TYPE_CHECKING

from mt_torch.exports import lazy_exports

if TYPE_CHECKING:
    from mt_torch.corpus.huggingface import DatasetPart as DatasetPart
    from mt_torch.corpus.huggingface import load_dataset_corpus as load_dataset_corpus
    from mt_torch.corpus.huggingface import stream_dataset_corpus as stream_dataset_corpus
    from mt_torch.corpus.lines import read_lines as read_lines
    from mt_torch.corpus.parallel import ParallelCorpus as ParallelCorpus
    from mt_torch.corpus.parallel import read_parallel as read_parallel
    from mt_torch.corpus.phrasebook import read_phrasebook as read_phrasebook
    from mt_torch.corpus.tokenized import read_parallel_text as read_parallel_text
    from mt_torch.corpus.tokenized import read_text as read_text
else:
    __getattr__, __dir__ = lazy_exports(__name__)
