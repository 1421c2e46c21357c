"""From two tokenized files to their alignment."""

from mt_torch.align.aligner import Aligner
from mt_torch.align.links import write_links
from mt_torch.align.settings import AlignerSettings, LinkSettings
from mt_torch.corpus.tokenized import read_parallel_text
from mt_torch.errors import StrPath
from mt_torch.jobs.parts import open_job
from mt_torch.jobs.resources import ALL_MEMORY, Resources
from mt_torch.jobs.writing import refuse_clashes
from mt_torch.kernels.devices import Device, choose_device


def align_files(
    source_path: StrPath,
    target_path: StrPath,
    output: StrPath,
    model: AlignerSettings | StrPath,
    links: LinkSettings,
    save_model: StrPath | None = None,
    device: Device = "auto",
    resources: Resources = ALL_MEMORY,
) -> None:
    """Write the links. `model` is a saved aligner, or the settings to train one on these files."""
    device = choose_device(device)
    saved = None if isinstance(model, AlignerSettings) else model
    refuse_clashes([source_path, target_path, saved], [output, save_model])
    with open_job(output, resources) as job:
        source, target = (text.to(device) for text in read_parallel_text(source_path, target_path))
        if isinstance(model, AlignerSettings):
            aligner, posteriors = Aligner.fit_with_posteriors(source, target, model, job)
        else:
            aligner = Aligner.load(model, device)
            posteriors = aligner.posteriors(source, target, job)
        if save_model is not None:
            aligner.save(save_model)
        write_links(output, posteriors.links(links.heuristic, links.threshold))
