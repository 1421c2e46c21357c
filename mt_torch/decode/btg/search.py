"""The CKY search: one loop over span widths, each step of which covers a whole batch."""

from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor

from mt_torch.decode.btg.cube import fill_cells
from mt_torch.decode.btg.grammar import build_grammar
from mt_torch.decode.btg.state import BRACKET, INVERTED, LEXICAL, Agenda, Cells, Edges, Items
from mt_torch.decode.kbest import ITEM_BYTES, NONE, Hypergraph, extract_kbest
from mt_torch.decode.search import Found, Inputs, Search
from mt_torch.decode.selection import TABLE_CELLS
from mt_torch.decode.settings import SearchSettings
from mt_torch.decode.targets import Walks
from mt_torch.features.maxent import Bracketing, Inversion, MaxEntReordering
from mt_torch.features.model import LogLinearModel
from mt_torch.tensors.ragged import Ragged, expand_ranges, offsets_of
from mt_torch.tensors.sorting import sort_keys

MERGES = " merges"  # recorded as int32 [n, 3]: source start, source stop, and whether inverted
_EDGE_BYTES, _ITEM_BYTES, _LEAD_BYTES, _AGENDA_BYTES = 37, 28, 16, 112


class BtgSearch(Search):
    def __init__(self, model: LogLinearModel, inputs: Inputs, settings: SearchSettings) -> None:
        longest = min(settings.max_phrase_length, settings.swap_window)
        super().__init__(model, inputs, replace(settings, max_phrase_length=longest))
        self.grammar = build_grammar(
            model, inputs, self.options, self.targets, self.zones.firsts, settings
        )
        self.beam, self.window = settings.beam, settings.swap_window
        self.cell_size = -(-settings.beam // 2)
        self.lead_size = max(1, *(lm.model.order - 1 for lm in model.ngram_features))

    def count_bytes(self, k: int) -> Tensor:
        lengths, lm_count = self.lattices.lengths, len(self.targets.automata)
        item_bytes = _ITEM_BYTES + lm_count * self.lead_size * _LEAD_BYTES
        cell_bytes = self.beam * _EDGE_BYTES + self.cell_size * item_bytes
        cell_counts = lengths * ((lengths + 1) // 2).clamp(max=self.window + 1)
        costs = cell_counts * cell_bytes + lengths * self.beam * _AGENDA_BYTES
        return costs + self._room(lengths, k) * ITEM_BYTES

    def _room(self, lengths: Tensor, k: int) -> Tensor:
        """A guess at how many items k-best extraction needs."""
        return self.beam + (lengths + 1) * (32 + 16 * k)

    def search(self, sentences: Tensor, k: int, distinct: bool) -> Found:
        cells, steps = self._list_cells(sentences)
        widest_step = max((stop - first for first, stop in pairwise(steps)), default=0)
        items, edges, agenda = self._allocate(cells, widest_step)
        fill = fill_cells.bind(self.grammar, cells, items, edges, agenda)
        for first, stop in pairwise(steps):
            fill(stop - first, first)

        room = self._room(self.lattices.lengths[sentences], k)
        best = extract_kbest(edges.graph, self.options.output.ids, k, distinct, room)
        used = best.edges.values
        is_phrase = edges.rules[used] == LEXICAL
        phrases = torch.stack([edges.matches[used], edges.graph.options[used]], 1)
        merges, recorded = self._describe_rules(cells, edges, best.edges)
        recorded[MERGES] = merges.filter(~is_phrase)
        rows = best.edges.with_values(phrases).filter(is_phrase)
        return Found(best.offsets, rows, best.scores, recorded)

    def _list_cells(self, sentences: Tensor) -> tuple[Cells, list[int]]:
        """The cells of some sentences, and where those of each width begin."""
        first_nodes, lengths = (
            self.lattices.node_offsets[sentences],
            self.lattices.lengths[sentences],
        )
        owners, positions = expand_ranges(torch.zeros_like(lengths), lengths + 1)
        rows, columns = expand_ranges(
            torch.zeros_like(positions), positions.clamp(max=self.window + 1)
        )
        widths, order = sort_keys(torch.where(columns == self.window, positions[rows], columns + 1))
        rows, columns = rows[order], columns[order]
        by_span = rows.new_full((len(positions), self.window + 1), NONE)
        by_span[rows, columns] = torch.arange(len(rows), device=rows.device)
        ends = first_nodes[owners[rows]] + positions[rows]
        cells = Cells(
            starts=ends - widths,
            ends=ends,
            sentences=owners[rows],
            first_nodes=first_nodes,
            final_nodes=first_nodes + lengths,
            first_rows=offsets_of(lengths + 1),
            by_span=by_span,
            window=self.window,
            beam=self.beam,
            size=self.cell_size,
        )
        return cells, torch.bincount(widths).cumsum(0).tolist()

    def _allocate(self, cells: Cells, lanes: int) -> tuple[Items, Edges, Agenda]:
        def empty(*shape: int, dtype: torch.dtype = torch.int32) -> Tensor:
            return cells.starts.new_empty(shape, dtype=dtype)

        lms, beam = len(self.targets.automata), self.beam
        size, edge_count = len(cells.starts) * self.cell_size, len(cells.starts) * beam
        leads = (lms, size * self.lead_size)
        items = Items(
            counts=torch.empty_like(cells.starts),
            nodes=empty(size),
            scores=empty(size, dtype=torch.float64),
            edge_words=empty(size, 2),
            lm_states=empty(size, lms),
            lead_lengths=empty(size),
            leads=Walks(empty(*leads), empty(*leads), empty(*leads, dtype=torch.float64)),
            lead_size=self.lead_size,
        )
        edges = Edges(
            Hypergraph.allocate(edge_count, 2, len(cells.first_nodes), cells.starts.device),
            rules=empty(edge_count, dtype=torch.int8),
            matches=empty(edge_count),
            order_scores=empty(edge_count, dtype=torch.float64),
        )
        room = len(self.options.supplies) + 2 * self.window + 2 * beam  # corners and neighbours
        agenda = Agenda(
            candidates=empty(lanes, room, 4),
            lm_states=empty(lanes, room, lms),
            order_scores=empty(lanes, room, dtype=torch.float64),
            heap_keys=empty(lanes, room, dtype=torch.float64),
            heap_entries=empty(lanes, room),
            taken=empty(lanes, beam),
            fingerprints=empty(lanes, beam, dtype=torch.int64),
            tables=empty(lanes, TABLE_CELLS * beam),
            winners=empty(lanes, beam),
        )
        return items, edges, agenda

    def _describe_rules(
        self, cells: Cells, edges: Edges, used: Ragged
    ) -> tuple[Ragged, dict[str, Ragged]]:
        """Each used edge's span and direction, and the values of its features."""
        owners = used.values // self.beam
        starts, ends = cells.starts[owners], cells.ends[owners]
        first_nodes = cells.first_nodes[cells.sentences[owners]]
        is_inverted = edges.rules[used.values] == INVERTED
        spans = torch.stack([starts - first_nodes, ends - first_nodes, is_inverted], 1).int()
        order = edges.order_scores[used.values]
        brackets = self.grammar.span_scores[
            BRACKET, starts, (ends - starts).clamp(max=self.window) - 1
        ]
        brackets = brackets.where(ends - starts <= self.window, 0)
        values = {
            MaxEntReordering.name: torch.stack([order * ~is_inverted, order * is_inverted], 1),
            Inversion.name: is_inverted,
            Bracketing.name: brackets,
        }
        recorded = {name: used.with_values(own.double()) for name, own in values.items()}
        return used.with_values(spans), recorded
